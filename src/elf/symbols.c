#include "elf/handle.h"

bool usp_is_arm_mapping_symbol(const char *name)
{
	name += usp_starts_with(name, "__dl_") ? strlen("__dl_") : 0;
	return name[0] == '$' && name[1] && strchr("adtx", name[1]) && (!name[2] || name[2] == '.');
}

static bool names_nothing(const struct usp_elf *elf, const char *name)
{
	unsigned machine = elf->header.e_machine;
	if (machine ==
	    EM_RISCV) // Its mapping symbols can carry the instruction set, and local labels are kept for the linker.
		return usp_starts_with(name, "$x") || usp_starts_with(name, "$d") || usp_starts_with(name, ".L");
	return (machine == EM_ARM || machine == EM_AARCH64) && usp_is_arm_mapping_symbol(name);
}

static struct usp_elf_symbol describe(const struct usp_elf *elf, const GElf_Sym *stored, const GElf_Shdr *section)
{
	struct usp_elf_symbol symbol = { .vaddr = stored->st_value,
					 .size = stored->st_size,
					 .section_end = section->sh_addr + section->sh_size };
	unsigned type = GELF_ST_TYPE(stored->st_info), binding = GELF_ST_BIND(stored->st_info);
	bool function = type == STT_FUNC || type == STT_GNU_IFUNC, in_text = section->sh_flags & SHF_EXECINSTR;
	bool thumb = function && elf->header.e_machine == EM_ARM && (symbol.vaddr & 1);
	symbol.vaddr -= thumb;
	symbol.flags = (function ? USP_ELF_FUNCTION : 0) | (type == STT_NOTYPE && in_text ? USP_ELF_LABEL : 0) |
		       (in_text ? USP_ELF_IN_TEXT : 0) | (thumb ? USP_ELF_THUMB : 0) |
		       (binding == STB_GLOBAL ? USP_ELF_GLOBAL : 0) | (binding == STB_WEAK ? USP_ELF_WEAK : 0) |
		       (type == STT_GNU_IFUNC ? USP_ELF_INDIRECT : 0);
	return symbol;
}

struct visit {
	usp_elf_symbol_visitor *visit;
	void *context;
	bool stopped;
};

static enum usp_status visit_table(struct usp_elf *elf, unsigned type, struct visit *visit, struct usp_error *err)
{
	GElf_Shdr header;
	Elf_Scn *table = NULL;
	while ((table = elf_nextscn(elf->libelf, table)) && !(gelf_getshdr(table, &header) && header.sh_type == type))
		;
	if (!table)
		return usp_fail(err, USP_E_NO_SYMBOLS, "%s: has no symbol table", elf->path);
	Elf_Data *data = elf_getdata(table, NULL);
	if (!data)
		return usp_fail(err, USP_E_CORRUPT, "%s: malformed symbol table: %s", elf->path, elf_errmsg(-1));
	GElf_Shdr section = { 0 };
	GElf_Sym stored;
	for (size_t i = 1, last_section = SHN_UNDEF; !visit->stopped && gelf_getsym(data, i, &stored); i++) {
		const char *name =
			stored.st_shndx == SHN_UNDEF ? NULL : elf_strptr(elf->libelf, header.sh_link, stored.st_name);
		if (!name || !*name || GELF_ST_TYPE(stored.st_info) == STT_FILE || names_nothing(elf, name))
			continue;
		if (stored.st_shndx != last_section &&
		    !gelf_getshdr(elf_getscn(elf->libelf, stored.st_shndx), &section))
			section = (GElf_Shdr){ 0 };
		last_section = stored.st_shndx;
		struct usp_elf_symbol symbol = describe(elf, &stored, &section);
		symbol.name = name;
		visit->stopped = !visit->visit(visit->context, &symbol);
	}
	return USP_OK;
}

enum usp_status usp_elf_dynamic_symbols(struct usp_elf *elf, usp_elf_symbol_visitor *visit, void *context,
					struct usp_error *err)
{
	return visit_table(elf, SHT_DYNSYM, &(struct visit){ visit, context, false }, err);
}

enum usp_status usp_elf_symbols(struct usp_elf *elf, usp_elf_symbol_visitor *visit, void *context,
				struct usp_error *err)
{
	struct visit state = { visit, context, false };
	struct usp_error cause;
	enum usp_status status = visit_table(elf, SHT_SYMTAB, &state, &cause);
	if (status == USP_E_NO_SYMBOLS) {
		status = visit_table(elf, SHT_DYNSYM, &state, &cause);
		struct usp_elf *mini;
		if (status != USP_E_CORRUPT && usp_elf_mini_debuginfo(elf, &mini, NULL) == USP_OK &&
		    visit_table(mini, SHT_SYMTAB, &state, NULL) == USP_OK)
			status = USP_OK;
	}
	if (status != USP_OK && err)
		*err = cause;
	return status;
}
