/* The kind of module that is an ELF file in a user's process. */
#include "symbols/namesakes.h"
#include "symbols/symbolizer.h"

/** Added to a file offset whose address is not known. No symbol lies there. */
#define UNPLACED (UINT64_C(1) << 62)

static bool is_same_name(const char *a, const char *b)
{
	size_t length = usp_unmarked_length(a);
	return length == usp_unmarked_length(b) && memcmp(a, b, length) == 0;
}

/** Without an identity, only the stored symbols can tell that a binary has been rebuilt since. */
static bool binary_disagrees(const struct usp_module_state *state)
{
	if (state->module.identity.size || !state->binary.elf)
		return false;
	uint64_t vaddr, offset;
	usp_elf_min_executable(state->binary.elf, &vaddr, &offset);
	if (state->stored.present && vaddr != state->stored.layout.vaddr)
		return true;
	USP_FOR_EACH(stored, &state->stored.table.symbols) {
		const struct usp_symbol *found = usp_symbol_table_find(&state->symbols, stored->address);
		if (!found || strchr(stored->name, '@'))
			continue;
		if (found->address != stored->address)
			return true;
		// Other recorders choose differently among aliases, and so does a table that strip has cut down.
		if (state->origin->names_are_ours && usp_elf_has_section(state->binary.elf, ".symtab") &&
		    (found->size != stored->size || !is_same_name(stored->name, found->name)))
			return true;
	}
	return false;
}

static uint64_t module_address(struct usp_module_state *state, const struct usp_mapping *mapping, uint64_t address)
{
	struct usp_code_start layout = usp_state_layout(state);
	uint64_t distance = address - mapping->start;
	if (layout.offset != UINT64_MAX)
		return distance + mapping->offset - layout.offset + layout.vaddr;
	if (state->stored.present || !state->debug.elf)
		return distance + layout.vaddr;
	uint64_t start;
	return usp_state_place_mapping(state, mapping, &start) ? start + distance
							       : UNPLACED + mapping->offset + distance;
}

static bool claims(const struct usp_module *module)
{
	return module->kind == USP_MODULE_ELF;
}

const struct usp_kind usp_elf_kind = {
	.claims = claims,
	.is_elf = true,
	.address = module_address,
	.load_symbols = usp_load_elf_symbols,
	.disagrees = binary_disagrees,
};
