/* Names the entries of procedure linkage tables, which have no symbols. */
#include <inttypes.h>

#include "base/cursor.h"
#include "base/table.h"
#include "elf/handle.h"

struct plt {
	struct usp_elf *elf;
	usp_elf_symbol_visitor *visit;
	void *context;
	struct usp_map by_slot;		// The address of a GOT slot to the entry's name.
	USP_VEC(const char *) in_order; // Those of the PLT's own relocations.
};

static void plt_deinit(struct plt *plt)
{
	usp_map_deinit(&plt->by_slot);
	usp_vec_deinit(&plt->in_order);
}

static bool next_relocation(Elf_Data *data, size_t index, GElf_Rela *out)
{
	GElf_Rel plain;
	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, out);
	if (!gelf_getrel(data, index, &plain))
		return false;
	*out = (GElf_Rela){ plain.r_offset, plain.r_info, 0 };
	return true;
}

static bool read_relocations(struct plt *plt, const char *section_name, bool own)
{
	Elf *libelf = plt->elf->libelf;
	GElf_Shdr header, table_header;
	Elf_Scn *section = usp_elf_find_section(plt->elf, section_name, &header);
	Elf_Data *data = section && header.sh_type != SHT_NOBITS ? elf_getdata(section, NULL) : NULL;
	Elf_Scn *table = data ? elf_getscn(libelf, header.sh_link) : NULL;
	Elf_Data *symbols = table && gelf_getshdr(table, &table_header) ? elf_getdata(table, NULL) : NULL;
	GElf_Rela relocation;
	for (size_t i = 0; data && next_relocation(data, i, &relocation); i++) {
		GElf_Sym symbol;
		size_t index = GELF_R_SYM(relocation.r_info);
		if (!own && GELF_R_TYPE(relocation.r_info) != R_X86_64_GLOB_DAT) // x86 has the same number.
			continue;
		const char *target = index && symbols && gelf_getsym(symbols, index, &symbol)
					     ? elf_strptr(libelf, table_header.sh_link, symbol.st_name)
					     : NULL;
		const char *name = target ? usp_arena_printf(&plt->elf->names, "%s@plt", target)
					  : usp_arena_printf(&plt->elf->names, "*ABS*+0x%" PRIx64 "@plt",
							     (uint64_t)relocation.r_addend);
		if (!name || !usp_map_set_pointer(&plt->by_slot, relocation.r_offset, name) ||
		    (own && !usp_vec_push(&plt->in_order, name)))
			return false;
	}
	return true;
}

static void report(const struct plt *plt, const char *name, uint64_t vaddr, uint64_t size)
{
	if (name)
		plt->visit(plt->context, &(struct usp_elf_symbol){ name, vaddr, size, vaddr + size,
								   USP_ELF_FUNCTION | USP_ELF_IN_TEXT });
}

/* An entry jumps through its GOT slot, after an optional endbr and an optional bnd prefix. */
static void visit_x86_table(const struct plt *plt, const char *section_name)
{
	GElf_Shdr header, got = { 0 };
	const uint8_t *code;
	size_t size;
	if (!usp_elf_find_section(plt->elf, section_name, &header) ||
	    usp_elf_section(plt->elf, section_name, (const void **)&code, &size, NULL) != USP_OK)
		return;
	if (!usp_elf_find_section(plt->elf, ".got.plt", &got) && !usp_elf_find_section(plt->elf, ".got", &got))
		got.sh_addr = 0;
	bool short_entries = size >= 8 && code[0] == 0xff && code[6] == 0x66 && code[7] == 0x90;
	for (size_t pos = 0, step = short_entries ? 8 : 16; pos + step <= size; pos += step) {
		size_t jump = pos + (!short_entries && code[pos] == 0xf3 ? 4 : 0);
		jump += code[jump] == 0xf2;
		if (code[jump] != 0xff || (code[jump + 1] != 0x25 && code[jump + 1] != 0xa3))
			continue;
		int32_t operand = usp_load_u32(code + jump + 2, false);
		uint64_t slot = plt->elf->header.e_machine == EM_X86_64
					? header.sh_addr + jump + 6 + operand
					: (uint32_t)(operand + (code[jump + 1] == 0xa3 ? got.sh_addr : 0));
		report(plt, usp_map_get_pointer(&plt->by_slot, slot), header.sh_addr + pos, step);
	}
}

/* Elsewhere entries follow a header in the order of their relocations. Sizes that do not add up give no names. */
static void visit_regular_table(const struct plt *plt)
{
	static const struct {
		uint8_t header, entry;
	} layouts[] = { { 32, 16 }, { 20, 12 }, { 32, 24 } };
	GElf_Shdr header;
	size_t count = plt->in_order.count;
	if (!usp_elf_find_section(plt->elf, ".plt", &header))
		return;
	for (size_t i = 0; i < USP_COUNT(layouts); i++) {
		if (header.sh_size != layouts[i].header + count * layouts[i].entry)
			continue;
		for (size_t entry = 0; entry < count; entry++)
			report(plt, plt->in_order.items[entry],
			       header.sh_addr + layouts[i].header + entry * layouts[i].entry, layouts[i].entry);
		return;
	}
}

enum usp_status usp_elf_plt_symbols(struct usp_elf *elf, usp_elf_symbol_visitor *visit, void *context,
				    struct usp_error *err)
{
	static const char *const x86_tables[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	USP_AUTO_DEINIT(plt) struct plt plt = { .elf = elf, .visit = visit, .context = context };
	bool x86 = elf->header.e_machine == EM_X86_64 || elf->header.e_machine == EM_386;
	if (!read_relocations(&plt, ".rela.plt", true) || !read_relocations(&plt, ".rel.plt", true) ||
	    (x86 && (!read_relocations(&plt, ".rela.dyn", false) || !read_relocations(&plt, ".rel.dyn", false))))
		return usp_fail_nomem(err);
	for (size_t i = 0; x86 && i < USP_COUNT(x86_tables); i++)
		visit_x86_table(&plt, x86_tables[i]);
	if (!x86)
		visit_regular_table(&plt);
	return USP_OK;
}
