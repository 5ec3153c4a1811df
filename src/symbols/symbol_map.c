/* perf-PID.map: lines of `START SIZE NAME`, where a later line replaces the code that it overlaps. */
#include "symbols/jit.h"
#include "symbols/state.h"

struct usp_module *usp_symbolizer_perf_map(struct usp_symbolizer *symbolizer, int32_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", pid);
	return usp_symbolizer_module(symbolizer, path, USP_MODULE_SYMBOL_MAP, NULL);
}

static bool read_map(void *context, const char *path)
{
	return usp_file_read(path, 1 << 30, context, NULL) == USP_OK;
}

void usp_load_symbol_map(struct usp_module_state *state)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	if (!(state->source ? read_map(&text, state->source) : usp_module_search(state, read_map, &text))) {
		state->failure = "its code was made at run time, and the program wrote no such map: start Node.js with "
				 "--perf-basic-prof, Java with -XX:+DumpPerfMapAtExit, Python with -X perf";
		return;
	}
	char *rest = (char *)usp_buffer_string(&text);
	if (text.failed || !usp_vec_push(&state->texts, rest))
		return;
	text.items = NULL;
	rest += usp_starts_with(rest, "\xef\xbb\xbf") ? 3 : 0;
	for (char *line; (line = strsep(&rest, "\r\n"));) {
		struct usp_table_entry entry = { .symbol.address = strtoull(line, &line, 16),
						 .rank = state->own.count };
		entry.symbol.size = strtoull(line, &line, 16);
		entry.symbol.name = line += strspn(line, " \t");
		for (size_t length = strlen(line); length && strchr(" \t", line[length - 1]); length--)
			line[length - 1] = '\0';
		if (entry.symbol.size && *line && !usp_vec_push(&state->own, entry))
			break;
	}
	usp_symbol_table_drop_replaced(&state->own);
}

void usp_module_reload(struct usp_module *module)
{
	struct usp_module_state *state = usp_module_state(module);
	USP_FOR_EACH(memory, &state->texts)
		free(*memory);
	state->texts.count = state->own.count = 0;
	state->loaded = false;
}
