#include "symbols/modules/go.h"

#include "base/cursor.h"
#include "base/search.h"
#include "elf/handle.h"

#define MAGIC_1_16 0xfffffffa
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FLAG_TOP_FRAME 1

struct usp_go {
	struct usp_cursor names, units, files, programs, functions;
	uint64_t function_count;
	uint64_t text;	   // What entry points count from.
	size_t field_size; // Of an entry point, and of an offset beside it.
	bool has_start_lines;
	uint8_t code_unit; // The size of the shortest instruction.
};

struct function {
	struct usp_symbol symbol;
	uint32_t frame_program, file_program, line_program, unit;
	bool is_root;
};

static struct usp_cursor at(struct usp_cursor cur, uint64_t offset)
{
	usp_cursor_bytes(&cur, offset);
	return cur;
}

static bool read_header(struct usp_cursor table, uint64_t text, struct usp_go *go)
{
	struct usp_cursor cur = table;
	uint32_t magic = usp_cursor_u32(&cur);
	uint16_t padding = usp_cursor_u16(&cur);
	go->code_unit = usp_cursor_u8(&cur);
	uint8_t word = usp_cursor_u8(&cur);
	if ((magic != MAGIC_1_16 && magic != MAGIC_1_18 && magic != MAGIC_1_20) || padding || !go->code_unit ||
	    go->code_unit > 4 || (word != 4 && word != 8))
		return false;
	go->function_count = usp_cursor_word(&cur, word);
	usp_cursor_word(&cur, word); // The number of files.
	go->has_start_lines = magic == MAGIC_1_20;
	go->field_size = magic == MAGIC_1_16 ? word : 4;
	go->text = magic == MAGIC_1_16 ? 0 : usp_cursor_word(&cur, word);
	if (magic != MAGIC_1_16 && !go->text) // It is left to a relocation.
		go->text = text;
	struct usp_cursor *parts[] = { &go->names, &go->units, &go->files, &go->programs, &go->functions };
	for (size_t i = 0; i < USP_COUNT(parts); i++)
		*parts[i] = at(table, usp_cursor_word(&cur, word));
	return !cur.failed && go->function_count &&
	       go->function_count < usp_cursor_left(&go->functions) / (2 * go->field_size);
}

struct usp_go *usp_go_open(struct usp_elf *elf)
{
	// With an external linker, the table of a position-independent program lies somewhere in the last of these.
	static const char *const sections[] = { ".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro" };
	struct usp_elf_section text;
	if (!usp_elf_find_section(elf, ".text", &text) ||
	    (!usp_elf_has_section(elf, ".go.buildinfo") && !usp_elf_has_section(elf, sections[0])))
		return NULL;
	USP_AUTO_FREE struct usp_go *go = calloc(1, sizeof(*go));
	for (size_t i = 0; go && i < USP_COUNT(sections); i++) {
		const void *data;
		size_t size;
		if (usp_elf_section(elf, sections[i], &data, &size, NULL) != USP_OK)
			continue;
		for (size_t offset = 0; offset < size; offset += 4)
			if (read_header(at(usp_cursor_over(data, size, usp_elf_is_big_endian(elf)), offset),
					text.header.sh_addr, go))
				return USP_MOVE(go);
	}
	return NULL;
}

void usp_go_destroy(struct usp_go *go)
{
	free(go);
}

/** One more than there are functions: the last is where the code ends. */
static uint64_t entry_point(const struct usp_go *go, uint64_t index)
{
	struct usp_cursor cur = at(go->functions, 2 * go->field_size * index);
	return go->text + usp_cursor_word(&cur, go->field_size);
}

static bool read_function(const struct usp_go *go, uint64_t index, struct function *out)
{
	struct usp_cursor slot = at(go->functions, (2 * index + 1) * go->field_size);
	struct usp_cursor cur = at(at(go->functions, usp_cursor_word(&slot, go->field_size)), go->field_size);
	struct usp_cursor name = at(go->names, usp_cursor_u32(&cur));
	usp_cursor_bytes(&cur, 8); // Arguments and deferred calls.
	out->frame_program = usp_cursor_u32(&cur);
	out->file_program = usp_cursor_u32(&cur);
	out->line_program = usp_cursor_u32(&cur);
	usp_cursor_u32(&cur); // The number of further programs.
	out->unit = usp_cursor_u32(&cur);
	usp_cursor_bytes(&cur, go->has_start_lines ? 5 : 1); // Its first line, and its id.
	out->is_root = usp_cursor_u8(&cur) & FLAG_TOP_FRAME;
	uint64_t start = entry_point(go, index), end = entry_point(go, index + 1);
	out->symbol = (struct usp_symbol){ start, end - start, usp_cursor_string(&name) };
	return !cur.failed && !name.failed && start < end;
}

/** Pairs of changes to a value and to the address. `value` holds up to the offset `reached`. */
struct program {
	struct usp_cursor changes;
	uint32_t value;
	uint64_t reached;
};

static struct program start_program(const struct usp_go *go, uint32_t offset)
{
	struct program program = { at(go->programs, offset), UINT32_MAX, 0 };
	program.changes.failed |= !offset;
	return program;
}

static bool step(const struct usp_go *go, struct program *program)
{
	uint32_t change = usp_cursor_uleb(&program->changes);
	if (!change && program->reached)
		return false;
	uint32_t distance = usp_cursor_uleb(&program->changes);
	program->value += -(change & 1) ^ change >> 1;
	program->reached += (uint64_t)distance * go->code_unit;
	return distance && !program->changes.failed;
}

/** Yields the value at `offset`, or -1; and how far it got. */
static int32_t run_program(const struct usp_go *go, uint32_t start, uint64_t offset, uint64_t *reached)
{
	struct program program = start_program(go, start);
	bool running = true;
	while (running && program.reached <= offset)
		running = step(go, &program);
	*reached = program.reached;
	return running ? (int32_t)program.value : -1;
}

void usp_go_visit_frames(const struct usp_go *go, bool (*visit)(void *context, const struct usp_go_frame *frame),
			 void *context)
{
	struct function function;
	for (uint64_t i = 0; i < go->function_count; i++) {
		if (!read_function(go, i, &function))
			continue;
		struct program program = start_program(go, function.frame_program);
		for (uint64_t from = 0; from < function.symbol.size && step(go, &program); from = program.reached) {
			struct usp_go_frame frame = { function.symbol.address, from, program.reached, program.value,
						      function.is_root };
			if (!visit(context, &frame))
				return;
		}
	}
}

void usp_go_visit_functions(const struct usp_go *go, bool (*visit)(void *context, const struct usp_symbol *function),
			    void *context)
{
	struct function function;
	for (uint64_t i = 0; i < go->function_count; i++) {
		if (!read_function(go, i, &function))
			continue;
		// Padding, or C code, may follow a function's last instruction.
		uint64_t size;
		run_program(go, function.file_program, function.symbol.size, &size);
		if (size && size < function.symbol.size)
			function.symbol.size = size;
		if (!visit(context, &function.symbol))
			return;
	}
}

bool usp_go_find_line(const struct usp_go *go, uint64_t vaddr, struct usp_name *out)
{
	uint64_t index = USP_COUNT_LEADING(i, go->function_count - 1, entry_point(go, i + 1) <= vaddr), reached;
	struct function function;
	if (!read_function(go, index, &function) || vaddr - function.symbol.address >= function.symbol.size)
		return false;
	int32_t file = run_program(go, function.file_program, vaddr - function.symbol.address, &reached);
	int32_t line = run_program(go, function.line_program, vaddr - function.symbol.address, &reached);
	if (file < 0 || line < 0)
		return false;
	struct usp_cursor slot = at(go->units, 4 * ((uint64_t)function.unit + file));
	struct usp_cursor name = at(go->files, usp_cursor_u32(&slot));
	*out = (struct usp_name){ .file = usp_cursor_string(&name), .line = line };
	return !slot.failed && !name.failed;
}
