#include "symbols/unwind_tables.h"

#include "symbols/state.h"

static bool has_debug_frame(struct usp_elf *elf, const void **data, size_t *size)
{
	return elf && usp_elf_section(elf, ".debug_frame", data, size, NULL) == USP_OK && *size;
}

static bool load_debug_frame(void *context, const void **data, size_t *size)
{
	struct usp_module_state *state = context;
	struct usp_elf *mini;
	pthread_mutex_lock(&state->symbolizer->file_lock);
	bool found =
		has_debug_frame(state->binary.elf, data, size) ||
		has_debug_frame(usp_module_debug_file(state), data, size) ||
		(usp_elf_mini_debuginfo(state->binary.elf, &mini, NULL) == USP_OK && has_debug_frame(mini, data, size));
	pthread_mutex_unlock(&state->symbolizer->file_lock);
	return found;
}

static struct usp_unwind_table *table_of(struct usp_module_state *state)
{
	if (state->unwind_table || state->no_unwind_table)
		return state->unwind_table;
	pthread_mutex_lock(&state->symbolizer->file_lock);
	const struct usp_elf *elf = usp_module_binary(state);
	struct usp_unwind_table *table = state->unwind_table;
	if (elf && !table)
		usp_unwind_table_create(elf->data, elf->size,
					&(struct usp_debug_frame_source){ load_debug_frame, state }, &table, NULL);
	state->unwind_table = table;
	state->no_unwind_table = !table;
	pthread_mutex_unlock(&state->symbolizer->file_lock);
	return table;
}

struct usp_code usp_space_find_code(const struct usp_space *space, uint64_t address)
{
	const struct usp_mapping *mapping = usp_space_find(space, address);
	if (!mapping || !mapping->executable)
		return (struct usp_code){ .kind = USP_CODE_NONE };
	if (mapping->jit || mapping->module->jit || mapping->module->kind != USP_MODULE_ELF)
		return (struct usp_code){ .kind = USP_CODE_GENERATED };
	struct usp_code code = { .kind = USP_CODE_TABLE, .table = table_of(usp_module_state(mapping->module)) };
	if (!code.table)
		return (struct usp_code){ .kind = USP_CODE_FILE_MISSING };
	// By the address first, since one mapping can span several segments.
	uint64_t distance = address - mapping->start;
	if (!usp_unwind_table_bias(code.table, address, mapping->offset + distance, &code.bias) &&
	    !usp_unwind_table_bias(code.table, mapping->start, mapping->offset, &code.bias))
		return (struct usp_code){ .kind = USP_CODE_GENERATED };
	return code;
}
