/* A module's symbols from its ELF files. */
#include "symbols/files.h"
#include "symbols/state.h"

struct loading {
	struct usp_module_state *state;
	const struct usp_elf *layout; // Set if its executable segments lie at different distances from their offsets.
	bool all_functions;	      // The table lacks none, so a symbol without a size reaches to the next.
};

/* Module addresses keep one distance from file offsets: that of the lowest executable segment. */
static bool is_uneven(const struct usp_module_state *state, const struct usp_elf *elf)
{
	USP_FOR_EACH(segment, &elf->segments)
		if ((segment->p_flags & PF_X) && segment->p_filesz && state->min_offset != UINT64_MAX &&
		    segment->p_vaddr - segment->p_offset != state->min_vaddr - state->min_offset)
			return true;
	return false;
}

static const struct usp_elf *uneven_binary(struct usp_module_state *state)
{
	const struct usp_elf *elf =
		state->module.kind == USP_MODULE_ELF && state->has_layout ? usp_module_binary(state) : NULL;
	return elf && is_uneven(state, elf) ? elf : NULL;
}

uint64_t usp_module_file_address(struct usp_module *module, uint64_t address)
{
	struct usp_module_state *state = usp_module_state(module);
	if (module->kind == USP_MODULE_KERNEL)
		return address - state->symbolizer->kernel.shift;
	const struct usp_elf *elf = uneven_binary(state);
	uint64_t offset = address - state->min_vaddr + state->min_offset;
	const GElf_Phdr *segment = elf ? usp_elf_segment_at(elf, offset, true) : NULL;
	return segment ? offset - segment->p_offset + segment->p_vaddr : address;
}

const uint8_t *usp_module_code(struct usp_module *module, uint64_t address, size_t *size)
{
	const struct usp_elf *elf = usp_module_binary(usp_module_state(module));
	uint64_t vaddr = usp_module_file_address(module, address);
	const GElf_Phdr *segment = elf ? usp_elf_segment_at(elf, vaddr, false) : NULL;
	if (!segment || segment->p_offset > elf->size || segment->p_filesz > elf->size - segment->p_offset)
		return NULL;
	*size = segment->p_filesz - (vaddr - segment->p_vaddr);
	return elf->data + segment->p_offset + (vaddr - segment->p_vaddr);
}

static bool add_symbol(void *context, const struct usp_elf_symbol *symbol)
{
	const struct loading *loading = context;
	struct usp_module_state *state = loading->state;
	if (!(symbol->flags & (USP_ELF_FUNCTION | USP_ELF_LABEL)))
		return true;
	const GElf_Phdr *segment = loading->layout ? usp_elf_segment_at(loading->layout, symbol->vaddr, false) : NULL;
	uint64_t shift = segment ? segment->p_offset - segment->p_vaddr + state->min_vaddr - state->min_offset : 0;
	// A library's inner aliases are local, and its public names are often weak.
	uint32_t rank = (symbol->size ? 4 : 0) | (symbol->flags & USP_ELF_FUNCTION ? 2 : 0) |
			!!(symbol->flags & (USP_ELF_GLOBAL | USP_ELF_WEAK));
	return usp_vec_push(&state->own,
			    (struct usp_table_entry){ .symbol = { symbol->vaddr + shift, symbol->size, symbol->name },
						      .limit = loading->all_functions ? symbol->section_end + shift : 0,
						      .rank = rank });
}

static bool has_symtab(const struct usp_elf *elf)
{
	GElf_Shdr header;
	return elf && usp_elf_find_section(elf, ".symtab", &header) && header.sh_type == SHT_SYMTAB;
}

void usp_load_elf_symbols(struct usp_module_state *state)
{
	struct usp_elf *binary = usp_module_binary(state);
	if (!binary)
		return;
	struct usp_elf *debug = has_symtab(binary) ? NULL : usp_module_debug_file(state);
	struct usp_elf *source = has_symtab(debug) ? debug : binary;
	struct loading loading = { state, uneven_binary(state), has_symtab(source) };
	usp_elf_symbols(source, add_symbol, &loading, NULL);
	usp_elf_plt_symbols(binary, add_symbol, &loading, NULL);
	usp_symbol_table_finish(&state->own);
}
