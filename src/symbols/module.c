/* From an address to a symbol and its name. */
#include "symbols/jit.h"
#include "symbols/state.h"

#define LINKER_PREFIX "__dl_"

enum usp_status usp_module_store_symbols(struct usp_module *module, const struct usp_stored_symbols *stored,
					 struct usp_error *err)
{
	struct usp_module_state *state = usp_module_state(module);
	if (state->has_stored) // The recording has been opened again.
		return USP_OK;
	for (size_t i = 0; i < stored->symbol_count; i++) {
		struct usp_table_entry entry = { .symbol = stored->symbols[i],
						 .limit = stored->open_ended ? UINT64_MAX : 0 };
		entry.rank = (entry.symbol.size ? UINT32_C(1) << 31 : 0) | i;
		entry.symbol.name = usp_arena_strdup(&state->symbolizer->arena, entry.symbol.name);
		if (!entry.symbol.name || !usp_vec_push(&state->stored, entry))
			return usp_fail_nomem(err);
	}
	usp_symbol_table_finish(&state->stored);
	for (size_t i = 0; i < stored->dex_offset_count; i++)
		if (!usp_vec_push(&state->dex_offsets, stored->dex_offsets[i]))
			return usp_fail_nomem(err);
	state->has_stored = state->has_layout = true;
	state->min_vaddr = stored->min_vaddr;
	state->min_offset = stored->min_offset;
	return USP_OK;
}

uint64_t usp_mapping_address(const struct usp_mapping *mapping, uint64_t address)
{
	struct usp_module_state *state = usp_module_state(mapping->module);
	uint64_t distance = address - mapping->start;
	if (mapping->jit)
		return address;
	switch (state->module.kind) {
	case USP_MODULE_KERNEL_MODULE:
		distance += state->min_vaddr - (state->min_offset == UINT64_MAX ? 0 : state->min_offset);
		return usp_symbol_table_find(&state->stored, distance) ? distance : address;
	case USP_MODULE_DEX:
		return distance + mapping->offset;
	case USP_MODULE_ELF:
		if (!state->has_layout && usp_module_binary(state))
			usp_elf_min_executable(state->binary.elf, &state->min_vaddr, &state->min_offset);
		state->has_layout = true;
		return distance + state->min_vaddr +
		       (state->min_offset == UINT64_MAX ? 0 : mapping->offset - state->min_offset);
	default:
		return address;
	}
}

static void load(struct usp_module_state *state)
{
	state->loaded = true;
	if (state->module.kind == USP_MODULE_KERNEL)
		usp_load_kernel_symbols(state);
	else if (state->module.kind == USP_MODULE_SYMBOL_MAP)
		usp_load_symbol_map(state);
	else if (state->module.kind == USP_MODULE_ELF && usp_is_jitdump(state->module.path))
		usp_load_jitdump(state);
	else if (state->module.kind == USP_MODULE_ELF)
		usp_load_elf_symbols(state);
}

static struct usp_table_entry *find_entry(struct usp_module_state *state, uint64_t address)
{
	struct usp_table_entry *entry = usp_symbol_table_find(&state->stored, address);
	if (entry)
		return entry;
	if (state->module.kind == USP_MODULE_KERNEL_MODULE) {
		struct usp_module_state *kernel = state->symbolizer->kernel.module;
		return kernel ? find_entry(kernel, address) : NULL;
	}
	if (!state->loaded)
		load(state);
	return usp_symbol_table_find(&state->own, address);
}

const struct usp_symbol *usp_module_symbol(struct usp_module *module, uint64_t address)
{
	struct usp_module_state *state = usp_module_state(module);
	struct usp_table_entry *entry = find_entry(state, address);
	state->asked = true;
	state->named |= entry != NULL;
	return entry ? &entry->symbol : NULL;
}

/* A version, as in memcpy@@GLIBC_2.14, is left out; @plt stays. */
static void make_readable(const struct usp_module *module, const char *name, struct usp_buffer *out)
{
	if (usp_starts_with(name, LINKER_PREFIX)) {
		usp_buffer_text(out, "[linker]");
		name += strlen(LINKER_PREFIX);
	}
	const char *suffix = module->kind == USP_MODULE_ELF && !module->jit && *name ? strchr(name + 1, '@') : NULL;
	if (!suffix || strpbrk(suffix, " /[(")) { // Go and hiperf have names in which @ means something else.
		usp_demangle(name, out);
		return;
	}
	USP_AUTO_FREE char *bare = strndup(name, suffix - name);
	usp_demangle(bare ?: name, out);
	usp_buffer_text(out, bare && strcmp(suffix, "@plt") == 0 ? suffix : "");
}

const char *usp_module_symbol_name(struct usp_module *module, const struct usp_symbol *symbol)
{
	struct usp_symbolizer *symbolizer = usp_module_state(module)->symbolizer;
	struct usp_table_entry *entry = (struct usp_table_entry *)symbol;
	if (!entry->shown && !symbolizer->options.no_demangle) {
		USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
		make_readable(module, symbol->name, &text);
		entry->shown = text.failed ? NULL : usp_arena_strdup(&symbolizer->arena, usp_buffer_string(&text));
	}
	return entry->shown ?: symbol->name;
}

size_t usp_module_names(struct usp_module *module, uint64_t address, bool lines USP_UNUSED,
			struct usp_name names[USP_MAX_NAMES])
{
	const struct usp_symbol *symbol = usp_module_symbol(module, address);
	names[0] = (struct usp_name){ .function = symbol ? usp_module_symbol_name(module, symbol) : NULL };
	return 1;
}

bool usp_module_unnamed(struct usp_module *module, struct usp_unnamed *out)
{
	struct usp_module_state *state = usp_module_state(module);
	bool has_symbols = state->own.count || (state->stored.count && !state->failure);
	if (!state->asked || state->named || has_symbols || module->kind == USP_MODULE_UNKNOWN)
		return false;
	const char *reason = state->binary.elf ? "it has no symbols, and no debug file was found" : "it was not found";
	*out = (struct usp_unnamed){ state->failure ?: reason, state->places.items, state->places.count };
	return true;
}
