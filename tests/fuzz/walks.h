// For the targets whose input is an ELF file: walks a made-up stack through its code, and compares the ways to do so.
#pragma once
#undef NDEBUG
#include <assert.h>

#include "unwind/tables/cfi_machine.h"
#include "unwind/tables/quick.h"
#include "unwind/walk.h"

enum {
	BIAS = 0x10000,
	STACK = 0x70000000,
	STACK_SIZE = 512,
	CODE_SIZE = 512, // From the file's entry point.
	WALKS = 4,
	MAX_FRAMES = 16,
};

struct subject {
	struct usp_unwind_table *table;
	uint64_t random;
	struct usp_registers registers;
	uint8_t stack[STACK_SIZE];
};

struct stack {
	struct usp_walk_result result;
	uint64_t addresses[MAX_FRAMES];
};

static inline uint32_t random_below(struct subject *subject, uint32_t limit)
{
	subject->random = subject->random * 6364136223846793005 + 1442695040888963407;
	return (subject->random >> 33) % limit;
}

static inline uint64_t random_pc(struct subject *subject)
{
	return usp_arch_wrap(subject->table->image.arch,
			     BIAS + subject->table->image.entry + random_below(subject, CODE_SIZE));
}

/** Two in three words may pass for a return address, and the others for a frame pointer. */
static inline uint64_t random_word(struct subject *subject)
{
	return random_below(subject, 3) ? random_pc(subject) : STACK + 8 * random_below(subject, STACK_SIZE / 8);
}

static inline void invent_stack(struct subject *subject)
{
	size_t word = subject->table->image.arch->word_size;
	for (size_t offset = 0; offset < STACK_SIZE; offset += word)
		memcpy(subject->stack + offset, &(uint64_t){ random_word(subject) }, word);
}

static inline void invent_registers(struct subject *subject)
{
	const struct usp_arch *arch = subject->table->image.arch;
	subject->registers = (struct usp_registers){ .arch = arch->id };
	for (unsigned number = 0; number < arch->pc; number++)
		usp_registers_put(&subject->registers, number, random_word(subject));
	usp_registers_put(&subject->registers, arch->fp, STACK + 64);
	usp_registers_put(&subject->registers, arch->sp, STACK);
	usp_registers_put(&subject->registers, arch->pc, random_pc(subject));
}

static inline struct usp_code find_code(void *context, uint64_t address)
{
	struct usp_unwind_table *table = ((struct subject *)context)->table;
	return (struct usp_code){ usp_image_is_code(&table->image, address - BIAS) ? USP_CODE_TABLE : USP_CODE_NONE,
				  table, BIAS };
}

static inline void observe(USP_UNUSED void *context, const struct usp_unwind_step *step)
{
	assert(*step->source && *step->rule);
}

static inline struct stack walk(struct subject *subject, struct usp_stack_copy copy)
{
	static struct usp_walker *walker;
	walker = walker ?: usp_walker_create();
	copy.registers = &subject->registers;
	copy.stack = subject->stack;
	copy.stack_size = STACK_SIZE;
	copy.find_code = find_code;
	copy.context = subject;
	struct stack stack = { 0 };
	uint64_t guessed[MAX_FRAMES];
	stack.result = usp_walker_walk(walker, &copy, stack.addresses, MAX_FRAMES,
				       &(struct usp_guesses){ .indices = guessed });
	return stack;
}

/** Where a damaged section has entries that overlap or are out of order, either may be taken. */
static inline bool is_ambiguous(struct usp_cfi *cfi, uint64_t address)
{
	struct usp_fde own, other;
	size_t program = usp_cfi_find(cfi, address, &own) ? own.program_start : 0;
	for (uint64_t before = address - 1024; before != address; before++)
		if (usp_cfi_find(cfi, before, &other) && other.end > address && other.program_start != program)
			return true;
	return false;
}

/** A row of the quick table, made in one pass, is the row that the interpreter reaches from the entry's start. */
static inline void compare_rules(struct usp_table_section *section, uint64_t address)
{
	struct usp_rule quick = usp_quick_table_find(section->quick, address);
	struct usp_fde fde;
	struct usp_cfi_machine machine;
	assert(quick.kind == USP_RULE_NO_INFO ||
	       (usp_cfi_find(&section->cfi, address, &fde) && usp_cfi_machine_start(&machine, &fde, address) &&
		usp_rule_bits(usp_rule_compile(&machine)) == usp_rule_bits(quick)) ||
	       is_ambiguous(&section->cfi, address));
}

static inline void find_place(struct usp_walk *walk, uint64_t address, struct usp_place *place)
{
	place->code = find_code((void *)walk->context, address);
}

static inline void begin(struct usp_walk *walk, const struct subject *subject, enum usp_unwind_mode mode)
{
	static const struct usp_walk_source source = { .find = find_place };
	const struct usp_arch *arch = subject->table->image.arch;
	*walk = (struct usp_walk){
		arch, &source, subject, .mode = mode, .code_mask = arch->code_mask, .registers = subject->registers
	};
	usp_walk_begin(walk, true);
	usp_memory_set_copy(&walk->memory, STACK, subject->stack, STACK_SIZE);
}

static inline bool agree_if_known(uint64_t a, uint64_t b)
{
	return !a || !b || a == b;
}

/** Quick rules or the interpreter may get further, but they never give a caller different registers. */
static inline void compare_modes(struct subject *subject)
{
	struct usp_walk quick, exact;
	begin(&quick, subject, USP_UNWIND_QUT);
	begin(&exact, subject, USP_UNWIND_DWARF);
	struct usp_frame a, b;
	uint64_t callee = 0;
	for (int i = 0; i < MAX_FRAMES && usp_walk_next(&quick, &a) && usp_walk_next(&exact, &b); i++) {
		if (a.pc != b.pc || a.sp != b.sp || !agree_if_known(quick.frame.fp, exact.frame.fp) ||
		    !agree_if_known(quick.frame.thumb_fp, exact.frame.thumb_fp)) {
			assert(is_ambiguous(&subject->table->eh_frame.cfi, callee) ||
			       is_ambiguous(&subject->table->debug_frame.cfi, callee));
			return;
		}
		callee = a.pc - a.after_call - BIAS;
	}
}

/** The loop for cached rules finds what careful steps do. */
static inline void compare_loops(struct subject *subject, enum usp_unwind_mode mode, uint64_t generation)
{
	struct usp_stack_copy copy = { .mode = mode, .generation = generation, .observe = observe };
	struct stack careful = walk(subject, copy);
	copy.observe = NULL;
	struct stack cached = walk(subject, copy);
	assert(memcmp(careful.addresses, cached.addresses, sizeof(cached.addresses)) == 0);
}

/** The padding of the file's identification picks the stacks. */
static inline void walk_through(struct usp_unwind_table *table)
{
	static uint64_t generation;
	generation++;
	struct subject subject = { .table = table, .random = usp_load_u64(table->image.data + EI_ABIVERSION, false) };
	invent_stack(&subject);
	for (int i = 0; i < WALKS; i++) {
		invent_registers(&subject);
		if (table->eh_frame.quick)
			compare_rules(&table->eh_frame, random_pc(&subject) - BIAS);
		if (table->debug_frame.quick)
			compare_rules(&table->debug_frame, random_pc(&subject) - BIAS);
		compare_modes(&subject);
		compare_loops(&subject, i ? USP_UNWIND_MIX : USP_UNWIND_FP, generation);
	}
}
