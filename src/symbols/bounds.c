#include "symbols/bounds.h"

#include "symbols/symbolizer.h"
#include "symbols/unwind_tables.h"
#include "unwind/tables/table.h"

#define JOINT "+0x"

bool usp_is_bounds_name(const struct usp_module *module, const char *name)
{
	size_t length = strlen(module->name);
	return name && strncmp(name, module->name, length) == 0 && usp_starts_with(name + length, JOINT);
}

bool usp_module_store_bounds(struct usp_module *module, const struct usp_stored_symbols *stored)
{
	struct usp_module_state *state = usp_state_of(module);
	struct usp_symbol_table *table = &state->bounds.stored;
	USP_AUTO_VEC usp_symbol_candidates candidates = { 0 };
	for (size_t i = 0; i < stored->symbol_count; i++) {
		struct usp_symbol symbol = stored->symbols[i];
		if (!usp_is_bounds_name(module, symbol.name) || usp_symbol_table_find(table, symbol.address))
			continue;
		symbol.name = usp_arena_strdup(&state->arena, symbol.name);
		if (!symbol.name || !usp_vec_push(&candidates, (struct usp_symbol_candidate){ .symbol = symbol }))
			return false;
	}
	if (!candidates.count)
		return true;
	USP_FOR_EACH(earlier, &table->symbols)
		if (!usp_vec_push(&candidates, (struct usp_symbol_candidate){ .symbol = *earlier }))
			return false;
	return usp_symbol_table_build(table, &candidates);
}

/* ARM's own tables are of no use here: several functions share one entry. */
static bool find_in_unwind_table(struct usp_module_state *state, uint64_t address, struct usp_symbol *out,
				 uint64_t *file_start)
{
	usp_state_symbols(state); // Which finds out whether the file is outdated.
	if (state->outdated || !usp_state_can_look_up(state, address))
		return false;
	struct usp_unwind_table *table = usp_module_unwind_table(&state->module);
	uint64_t file_address = usp_module_file_address(&state->module, address);
	struct usp_description found;
	if (!table || !usp_unwind_table_describe(table, file_address, USP_WANT_ENTRY, &found) ||
	    found.source == USP_SOURCE_EXIDX)
		return false;
	*out = (struct usp_symbol){ .address = address - (file_address - found.fde.start),
				    .size = found.fde.end - found.fde.start };
	*file_start = found.fde.start;
	return true;
}

const struct usp_symbol *usp_module_bounds(struct usp_module *module, uint64_t address)
{
	if (module->kind != USP_MODULE_ELF || module->jit)
		return NULL;
	struct usp_module_state *state = usp_state_of(module);
	const struct usp_symbol *stored = usp_symbol_table_find(&state->bounds.stored, address);
	struct usp_symbol found;
	uint64_t file_start = 0;
	if (stored)
		found = *stored;
	else if (!find_in_unwind_table(state, address, &found, &file_start))
		return NULL;
	struct usp_symbol *lasting = usp_map_get_pointer(&state->bounds.by_start, found.address);
	if (lasting)
		return lasting;

	USP_LOCK(state);
	if (!stored)
		found.name = usp_arena_printf(&state->arena, "%s" JOINT "%" PRIx64, module->name, file_start);
	lasting = usp_arena_alloc(&state->arena, 1, sizeof(*lasting));
	if (!found.name || !lasting || !usp_map_set_pointer(&state->bounds.by_start, found.address, lasting)) {
		usp_state_out_of_memory(state);
		return NULL;
	}
	*lasting = found;
	return lasting;
}

const struct usp_symbol *usp_module_function(struct usp_module *module, uint64_t address)
{
	return usp_module_symbol(module, address) ?: usp_module_bounds(module, address);
}

void usp_bounds_deinit(struct usp_bounds *bounds)
{
	usp_symbol_table_deinit(&bounds->stored);
	usp_map_deinit(&bounds->by_start);
}
