#include <limits.h>

#include "elf/handle.h"

struct walk {
	usp_elf_symbol_visitor *visit;
	void *context;
	bool stopped;
};

struct table {
	Elf_Data *symbols, *large_indexes;
	const char *names;
	size_t count, names_size;
};

bool usp_is_arm_mapping_symbol(const char *name)
{
	if (usp_starts_with(name, "__dl_"))
		name += strlen("__dl_");
	return name[0] == '$' && name[1] && strchr("adtx", name[1]) && (!name[2] || name[2] == '.');
}

static bool names_nothing(unsigned machine, const char *name)
{
	// RISC-V's mapping symbols may spell out an instruction set, and its assembler leaves local labels behind.
	if (machine == EM_RISCV)
		return name[0] == '$' || usp_starts_with(name, ".L");
	return (machine == EM_ARM || machine == EM_AARCH64) && usp_is_arm_mapping_symbol(name);
}

static enum usp_status open_table(const struct usp_elf *elf, uint32_t type, struct table *out, struct usp_error *err)
{
	struct usp_elf_section section = { 0 }, names;
	while (section.header.sh_type != type)
		if (!usp_elf_next_section(elf, &section))
			return usp_fail(err, USP_E_NO_SYMBOLS, "%s has no symbol table", elf->name);
	const uint8_t *text;
	errno = 0;
	out->symbols = elf_getdata(section.libelf, NULL);
	if (!out->symbols && errno == ENOMEM)
		return usp_fail_nomem(err);
	if (!out->symbols || !usp_elf_section_at(elf, section.header.sh_link, &names) ||
	    !usp_elf_section_bytes(elf, &names, &text, &out->names_size) || !out->names_size ||
	    text[out->names_size - 1])
		return usp_fail(err, USP_E_CORRUPT, "%s: malformed symbol table %s", elf->name, section.name);
	out->names = (const char *)text;
	out->count = USP_MIN(out->symbols->d_size / gelf_fsize(elf->libelf, ELF_T_SYM, 1, EV_CURRENT), INT_MAX);
	int large_indexes = elf_scnshndx(section.libelf);
	out->large_indexes = large_indexes > 0 ? elf_getdata(elf_getscn(elf->libelf, large_indexes), NULL) : NULL;
	return USP_OK;
}

static uint32_t flags_of(const GElf_Sym *entry, bool in_text)
{
	unsigned type = GELF_ST_TYPE(entry->st_info), binding = GELF_ST_BIND(entry->st_info);
	uint32_t flags = in_text ? USP_ELF_IN_TEXT : 0;
	if (type == STT_FUNC)
		flags |= USP_ELF_FUNCTION;
	else if (type == STT_GNU_IFUNC)
		flags |= USP_ELF_FUNCTION | USP_ELF_INDIRECT;
	else if (type == STT_NOTYPE && in_text)
		flags |= USP_ELF_LABEL;
	if (binding != STB_LOCAL)
		flags |= binding == STB_WEAK ? USP_ELF_WEAK : USP_ELF_GLOBAL;
	return flags;
}

static enum usp_status walk_table(const struct usp_elf *elf, uint32_t type, struct walk *walk, struct usp_error *err)
{
	struct table table;
	USP_TRY(open_table(elf, type, &table, err));
	struct usp_elf_section section = { 0 }; // Most symbols share the section of the one before.
	const char *file = NULL;
	for (size_t i = 1; i < table.count && !walk->stopped; i++) {
		GElf_Sym entry;
		Elf32_Word large_index;
		if (!gelf_getsymshndx(table.symbols, table.large_indexes, (int)i, &entry, &large_index) ||
		    entry.st_name >= table.names_size)
			return usp_fail(err, USP_E_CORRUPT, "%s: malformed symbol %zu", elf->name, i);
		const char *name = table.names + entry.st_name;
		if (GELF_ST_TYPE(entry.st_info) == STT_FILE)
			file = *name ? name : NULL;
		if (entry.st_shndx == SHN_UNDEF || !entry.st_name || GELF_ST_TYPE(entry.st_info) == STT_FILE ||
		    GELF_ST_TYPE(entry.st_info) == STT_SECTION || names_nothing(elf->header.e_machine, name))
			continue;
		size_t index = entry.st_shndx == SHN_XINDEX ? large_index : entry.st_shndx;
		if ((entry.st_shndx >= SHN_LORESERVE && entry.st_shndx != SHN_XINDEX) ||
		    (index != section.index && !usp_elf_section_at(elf, index, &section)))
			section = (struct usp_elf_section){ 0 };
		struct usp_elf_symbol symbol = {
			.name = name,
			.vaddr = entry.st_value,
			.size = entry.st_size,
			.section_end = section.header.sh_addr + section.header.sh_size,
			.section = section.index,
			.flags = flags_of(&entry, section.header.sh_flags & SHF_EXECINSTR),
			.file = GELF_ST_BIND(entry.st_info) == STB_LOCAL ? file : NULL,
		};
		if (elf->header.e_machine == EM_ARM && (symbol.flags & (USP_ELF_FUNCTION | USP_ELF_LABEL)) &&
		    (symbol.vaddr & 1)) {
			symbol.vaddr--;
			symbol.flags |= USP_ELF_THUMB;
		}
		walk->stopped = !walk->visit(walk->context, &symbol);
	}
	return USP_OK;
}

enum usp_status usp_elf_dynamic_symbols(struct usp_elf *elf, usp_elf_symbol_visitor *visit, void *context,
					struct usp_error *err)
{
	return walk_table(elf, SHT_DYNSYM, &(struct walk){ visit, context, false }, err);
}

static bool has_table(const struct usp_elf *elf, uint32_t type)
{
	struct table table;
	return open_table(elf, type, &table, NULL) != USP_E_NO_SYMBOLS;
}

enum usp_status usp_elf_symbols(struct usp_elf *elf, usp_elf_symbol_visitor *visit, void *context,
				struct usp_error *err)
{
	struct walk walk = { visit, context, false };
	if (has_table(elf, SHT_SYMTAB))
		return walk_table(elf, SHT_SYMTAB, &walk, err);
	bool dynamic = has_table(elf, SHT_DYNSYM), packed = usp_elf_has_section(elf, ".gnu_debugdata");
	if (dynamic || !packed)
		USP_TRY(walk_table(elf, SHT_DYNSYM, &walk, err));
	if (!packed || walk.stopped)
		return USP_OK;
	struct usp_elf *mini;
	USP_TRY(usp_elf_mini_debug(elf, &mini, err));
	return dynamic && !has_table(mini, SHT_SYMTAB) ? USP_OK : walk_table(mini, SHT_SYMTAB, &walk, err);
}
