#include "perfdata/link_register.h"

#include "unwind/tables/table.h"

enum {
	INSTRUCTION_SIZE = 4,
	LONGEST_GAP = 8, // In instructions, between storing a frame record and pointing at it.
	ANY_SP = 1 << 16,
};

bool usp_perf_has_link_register(const struct usp_arch *arch, const struct perf_event_attr *attr)
{
	uint64_t fields = attr->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
	return arch && arch->id == USP_ARCH_ARM64 && fields == (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER) &&
	       (attr->sample_regs_user >> arch->link & 1);
}

static bool stores_record(uint32_t instruction) // stp x29, x30, [sp...]
{
	return (instruction & 0xfe407fff) == 0xa8007bfd;
}

static bool points_at_record(uint32_t instruction) // add x29, sp, #N
{
	return (instruction & 0xff8003ff) == 0x910003fd;
}

static bool is_branch(uint32_t instruction) // Or another of its group, such as a hint.
{
	return (instruction & 0x1c000000) == 0x14000000;
}

/* Once the record is stored the table speaks of the stack, though the frame pointer is set only a moment later. Within
 * that moment this gives the address of the store, and otherwise `pc`. */
static uint64_t before_unfinished_record(const struct usp_stack_copy *copy, uint64_t pc)
{
	struct usp_code code = copy->find_code(copy->context, pc);
	for (uint64_t back = 1; code.kind == USP_CODE_TABLE && back <= LONGEST_GAP; back++) {
		uint64_t address = pc - back * INSTRUCTION_SIZE;
		struct usp_span bytes = usp_image_bytes(&code.table->image, address - code.bias);
		if (bytes.size < INSTRUCTION_SIZE)
			break;
		uint32_t instruction = usp_load_u32(bytes.data, false);
		if (stores_record(instruction))
			return address;
		if (points_at_record(instruction) || is_branch(instruction))
			break;
	}
	return pc;
}

/* With no stack to read, and no guessing, a walk gets a second frame only from the link register. */
static bool walk_one_step(struct usp_walker *walker, struct usp_stack_copy copy, uint64_t pc, uint64_t link,
			  uint64_t *out)
{
	const struct usp_arch *arch = usp_arch_by_id(USP_ARCH_ARM64);
	struct usp_registers registers = { .arch = arch->id };
	usp_registers_put(&registers, arch->pc, pc);
	usp_registers_put(&registers, arch->sp, ANY_SP);
	usp_registers_put(&registers, arch->link, link);
	copy.registers = &registers;
	copy.mode = USP_UNWIND_QUT;
	uint64_t frames[2], guessed[USP_COUNT(frames)];
	struct usp_guesses guesses = { .indices = guessed };
	if (usp_walker_walk(walker, &copy, frames, USP_COUNT(frames), &guesses).count < USP_COUNT(frames) ||
	    guesses.count)
		return false;
	*out = usp_align_up(frames[1], INSTRUCTION_SIZE); // The walk gives an address within the call.
	return true;
}

bool usp_perf_link_register_caller(struct usp_walker *walker, struct usp_stack_copy copy, uint64_t pc, uint64_t link,
				   uint64_t *out)
{
	if (walk_one_step(walker, copy, pc, link, out))
		return true;
	uint64_t earlier = before_unfinished_record(&copy, pc);
	return earlier != pc && walk_one_step(walker, copy, earlier, link, out);
}
