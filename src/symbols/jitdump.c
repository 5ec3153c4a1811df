/* jitdump: a header, then records that each start with a kind, a size and a time. */
#include "base/cursor.h"
#include "symbols/jit.h"
#include "symbols/state.h"

enum {
	MAGIC = 0x4a695444,
	HEADER_SIZE = 40,
	CODE_LOAD = 0,
	LOAD_SIZE = 56,
	LONGEST_NAME = 1024,
	ARCH_TIMESTAMP = 1
};

bool usp_is_jitdump(const char *path)
{
	return usp_starts_with(usp_base_name(path), "jit-") && usp_ends_with(path, ".dump");
}

static bool open_dump(void *context, const char *path)
{
	return usp_file_open(path, context, NULL, NULL) == USP_OK;
}

static bool read_header(struct usp_module_state *state, uint64_t *position)
{
	if (!state->jitdump_sought)
		usp_module_search(state, open_dump, &state->fd);
	state->jitdump_sought = true;
	uint8_t header[HEADER_SIZE];
	if (state->fd < 0 || pread(state->fd, header, sizeof(header), 0) != sizeof(header))
		return false;
	bool big = state->jitdump_big_endian = usp_load_u32(header, true) == MAGIC;
	state->jitdump_untimed = usp_load_u64(header + 32, big) & ARCH_TIMESTAMP;
	*position = usp_load_u32(header, big) == MAGIC ? usp_load_u32(header + 8, big) : 0;
	return *position >= HEADER_SIZE;
}

static bool next_load(struct usp_module_state *state, uint64_t *position, struct usp_jit_load *out,
		      char name[LONGEST_NAME])
{
	if (*position < HEADER_SIZE && !read_header(state, position))
		return false;
	for (;;) {
		uint8_t bytes[LOAD_SIZE + LONGEST_NAME - 1];
		ssize_t count = pread(state->fd, bytes, sizeof(bytes), *position);
		struct usp_cursor cur = usp_cursor_over(bytes, USP_MAX(count, 0), state->jitdump_big_endian);
		uint32_t kind = usp_cursor_u32(&cur), size = usp_cursor_u32(&cur);
		uint64_t time = usp_cursor_u64(&cur);
		if (cur.failed || size < cur.pos || cur.size < USP_MIN(size, sizeof(bytes)))
			return false;
		*position += size;
		usp_cursor_bytes(&cur, 16); // The process, the thread, and an address that repeats the next.
		uint64_t start = usp_cursor_u64(&cur), length = usp_cursor_u64(&cur);
		if (kind != CODE_LOAD || size <= LOAD_SIZE || !length || length >= size - LOAD_SIZE ||
		    start > UINT64_MAX - length)
			continue;
		snprintf(name, LONGEST_NAME, "%.*s", (int)(cur.size - LOAD_SIZE), bytes + LOAD_SIZE);
		*out = (struct usp_jit_load){ state->jitdump_untimed ? 0 : time,
					      { start, start + length, *position - length, &state->module, true,
						false } };
		return true;
	}
}

bool usp_jitdump_next(struct usp_module *module, uint64_t *position, struct usp_jit_load *out)
{
	char name[LONGEST_NAME];
	return next_load(usp_module_state(module), position, out, name);
}

void usp_load_jitdump(struct usp_module_state *state)
{
	char name[LONGEST_NAME];
	struct usp_jit_load load;
	for (uint64_t position = 0; next_load(state, &position, &load, name);) {
		struct usp_symbol symbol = { load.mapping.offset, load.mapping.end - load.mapping.start,
					     usp_arena_strdup(&state->symbolizer->arena, name) };
		if (!symbol.name || !usp_vec_push(&state->own, (struct usp_table_entry){ .symbol = symbol }))
			return;
	}
}
