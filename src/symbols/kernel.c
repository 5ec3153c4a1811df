#include "symbols/kernel.h"

#include <limits.h>

#include "symbols/state.h"

enum {
	LARGEST_KALLSYMS = 256 << 20,
	LARGEST_FUNCTION = 1 << 20
};

enum usp_status usp_symbolizer_store_kallsyms(struct usp_symbolizer *symbolizer, const char *text, size_t size,
					      struct usp_error *err)
{
	struct usp_buffer *copy = &symbolizer->kernel.recorded_kallsyms;
	if (!copy->count)
		usp_buffer_append(copy, text, size);
	return copy->failed ? usp_fail_nomem(err) : USP_OK;
}

void usp_symbolizer_set_live(struct usp_symbolizer *symbolizer)
{
	symbolizer->live = true;
}

void usp_symbolizer_anchor_kernel(struct usp_symbolizer *symbolizer, const char *symbol, uint64_t address)
{
	snprintf(symbolizer->kernel.anchor, sizeof(symbolizer->kernel.anchor), "%s", symbol ?: "_text");
	symbolizer->kernel.anchor_address = address;
}

bool usp_kernel_build_id(const char *name, struct usp_module_build_id *out)
{
	char path[PATH_MAX] = "/sys/kernel/notes";
	if (name)
		snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", name);
	struct usp_build_id id;
	if (usp_build_id_from_note_file(path, &id, NULL) != USP_OK)
		return false;
	*out = usp_module_id_of(&id);
	return true;
}

/* Lines of `ADDRESS TYPE NAME [MODULE]`. The text is cut up, and the names stay in it. Returns the anchor's address. */
static uint64_t parse_kallsyms(struct usp_module_state *state, char *text)
{
	const char *anchor = state->symbolizer->kernel.anchor;
	uint64_t anchor_address = 0;
	text += usp_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
	for (char *line; (line = strsep(&text, "\n"));) {
		uint64_t address = strtoull(line, &line, 16);
		line += strspn(line, " \t");
		char type = *line, *name = type ? line + 1 + strspn(line + 1, " \t") : line;
		name[strcspn(name, " \t\r")] = '\0';
		anchor_address = strcmp(name, anchor) == 0 ? address : anchor_address;
		if (!address || !*name || !strchr("TtWw", type) || usp_is_arm_mapping_symbol(name))
			continue;
		struct usp_table_entry entry = { .symbol = { address, 0, name },
						 .rank = type == 'T',
						 .limit = address + USP_MIN(LARGEST_FUNCTION, UINT64_MAX - address) };
		// What marks the end of the text names nothing.
		entry.limit = strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0 ? 0 : entry.limit;
		if (!usp_vec_push(&state->own, entry))
			break;
	}
	return anchor_address;
}

/* Each boot puts the kernel at another address. Its modules move apart from it, and then cannot be named. */
static void relocate(struct usp_module_state *state, uint64_t anchor_address)
{
	struct usp_kernel_state *kernel = &state->symbolizer->kernel;
	uint64_t shift = anchor_address && kernel->anchor_address ? kernel->anchor_address - anchor_address : 0,
		 text_end = UINT64_MAX;
	size_t kept = 0;
	USP_FOR_EACH(entry, &state->own) {
		if (shift && strcmp(entry->symbol.name, "_etext") == 0)
			text_end = entry->symbol.address;
		if (shift && (entry->symbol.address > text_end || entry->symbol.address < anchor_address))
			continue;
		entry->symbol.address += shift;
		state->own.items[kept++] = *entry;
	}
	state->own.count = kept;
}

static bool load_text(struct usp_module_state *state, struct usp_buffer *text)
{
	char *start = (char *)usp_buffer_string(text);
	if (!text->count || text->failed || !usp_vec_push(&state->texts, start))
		return false;
	*text = (struct usp_buffer){ 0 };
	uint64_t anchor_address = parse_kallsyms(state, start);
	usp_symbol_table_finish(&state->own);
	relocate(state, anchor_address);
	return state->own.count;
}

static bool load_file(struct usp_module_state *state, const char *path)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	return path && usp_file_read(path, LARGEST_KALLSYMS, &text, NULL) == USP_OK && load_text(state, &text);
}

static bool find_anchor(void *context, const struct usp_elf_symbol *symbol)
{
	struct usp_kernel_state *kernel = context;
	bool found = strcmp(symbol->name, kernel->anchor) == 0;
	kernel->shift = found && kernel->anchor_address ? kernel->anchor_address - symbol->vaddr : 0;
	return !found;
}

static bool load_vmlinux(struct usp_module_state *state)
{
	struct usp_kernel_state *kernel = &state->symbolizer->kernel;
	usp_load_elf_symbols(state);
	if (state->binary.elf)
		usp_elf_symbols(state->binary.elf, find_anchor, kernel, NULL);
	USP_FOR_EACH(entry, &state->own)
		entry->symbol.address += kernel->shift;
	return state->own.count;
}

static bool load_perf_cache(struct usp_module_state *state)
{
	char id[USP_BUILD_ID_TEXT_SIZE], path[PATH_MAX];
	usp_module_build_id_text(&state->module.build_id, id);
	snprintf(path, sizeof(path), "%s/.debug/[kernel.kallsyms]/%s/kallsyms", secure_getenv("HOME") ?: "", id);
	return *id && load_file(state, path);
}

static bool is_running(const struct usp_module_state *state)
{
	struct usp_module_build_id running;
	if (!state->module.build_id.size)
		return state->symbolizer->live;
	return usp_kernel_build_id(NULL, &running) && usp_module_build_id_equal(&running, &state->module.build_id);
}

void usp_load_kernel_symbols(struct usp_module_state *state)
{
	struct usp_symbolizer *symbolizer = state->symbolizer;
	if (load_file(state, symbolizer->options.kallsyms) || load_text(state, &symbolizer->kernel.recorded_kallsyms))
		return;
	// The running kernel's own list has its modules and its BPF programs too, which vmlinux lacks.
	bool running = is_running(state);
	if (running && !symbolizer->options.vmlinux && load_file(state, "/proc/kallsyms"))
		return;
	if (!load_vmlinux(state) && !load_perf_cache(state) && !state->failure)
		state->failure =
			running ? "/proc/kallsyms shows no addresses: run as root, or set kernel.kptr_restrict to 0"
				: "it is not the running kernel: give --vmlinux or --kallsyms";
}
