/* perf-PID.map: lines of "START SIZE NAME", in hex, which a runtime appends as it compiles. */
#include <inttypes.h>
#include <limits.h>

#include "symbols/jit.h"
#include "symbols/lines.h"
#include "symbols/symbolizer.h"

enum {
	MAP_LIMIT = 1 << 30
};

struct usp_module *usp_origin_perf_map(struct usp_origin *origin, int32_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", pid);
	return usp_origin_module(origin, path, USP_MODULE_SYMBOL_MAP, NULL);
}

void usp_module_reload(struct usp_module *module)
{
	if (module->jit)
		usp_state_of(module)->symbols_tried = false;
}

static bool try_map(struct usp_module_state *state, const char *folder, const char *name)
{
	char path[PATH_MAX];
	if ((size_t)snprintf(path, sizeof(path), "%s%s%s", folder, *folder && *name != '/' ? "/" : "", name) >=
	    sizeof(path))
		return false;
	struct usp_error err;
	state->text.count = 0;
	const char *place = usp_state_note_place(state, path);
	if (usp_file_read(path, MAP_LIMIT, &state->text, &err) == USP_OK) {
		state->binary.path = place;
		return true;
	}
	if (err.status != USP_E_NOT_FOUND)
		usp_state_fail(state, &err);
	return false;
}

static bool read_map(struct usp_module_state *state)
{
	const struct usp_symbolizer_options *options = &state->symbolizer->options;
	const char *path = state->module.path;
	for (size_t i = 0; i < options->symfs_count; i++)
		if (try_map(state, options->symfs[i], path) || try_map(state, options->symfs[i], usp_base_name(path)))
			return true;
	return try_map(state, "", state->jit_path ? state->jit_path : path);
}

/** V8 buffers its jitdump, so a recorder sees most samples before the loads that name them. Those samples fall to the
 *  symbol map, which is read at the end. */
static void append_jitdump(struct usp_buffer *text, struct usp_module *jitdump)
{
	struct usp_jit_load load;
	for (uint64_t position = 0; usp_jitdump_next(jitdump, &position, &load);) {
		const struct usp_mapping *code = &load.mapping;
		const struct usp_symbol *symbol =
			usp_symbol_table_find(usp_state_symbols(usp_state_of(jitdump)), code->offset);
		if (symbol)
			usp_buffer_printf(text, "\n%" PRIx64 " %" PRIx64 " %.*s", code->start, code->end - code->start,
					  (int)strcspn(symbol->name, "\r\n"), symbol->name);
	}
}

/** Names point into the text, so a later line has a higher one. */
static int compare_entries(const void *left, const void *right)
{
	const struct usp_symbol *a = left, *b = right;
	return a->address != b->address ? USP_COMPARE(a->address, b->address) : USP_COMPARE(a->name, b->name);
}

/** Where code was compiled over older code, the file does not say when; the later name wins. */
static void drop_overwritten(struct usp_symbol_table *table)
{
	struct usp_symbol *symbols = table->symbols.items;
	size_t kept = 0;
	for (size_t i = 0; i < table->symbols.count; i++) {
		const struct usp_symbol *last = kept ? &symbols[kept - 1] : NULL;
		if (!last || symbols[i].address - last->address >= last->size)
			symbols[kept++] = symbols[i];
		else if (symbols[i].name > last->name)
			symbols[kept - 1] = symbols[i];
	}
	table->symbols.count = kept;
}

void usp_load_perf_map(struct usp_module_state *state)
{
	USP_LOCK(state);
	struct usp_symbol_table *table = &state->symbols;
	table->symbols.count = 0;
	if (!read_map(state) && !state->jitdump)
		return;
	if (state->jitdump)
		append_jitdump(&state->text, state->jitdump);
	bool had_memory = true;
	for (char *rest = usp_first_line(&state->text), *line; had_memory && (line = usp_next_line(&rest));) {
		struct usp_symbol symbol = { .address = strtoull(line, &line, 16) };
		symbol.size = strtoull(line, &line, 16);
		symbol.name = line + strspn(line, " \t");
		if (symbol.size && symbol.name != line)
			had_memory = usp_vec_push(&table->symbols, symbol);
	}
	if (!had_memory || state->text.failed) {
		table->symbols.count = 0; // The lines that are missing may have replaced these.
		usp_state_out_of_memory(state);
	}
	if (!table->symbols.count)
		usp_state_complain(state, "its symbol map names nothing");
	usp_vec_sort(&table->symbols, compare_entries);
	drop_overwritten(table);
}
