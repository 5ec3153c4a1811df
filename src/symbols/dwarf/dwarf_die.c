#include "symbols/dwarf/dwarf_die.h"

#include "base/cursor.h"

enum {
	MOST_HOPS = 16
};

/* Older releases of libdw look for the target of DWARF 5's form in the file that refers to it. */
static bool follow_into_supplement(Dwarf_Attribute *reference, Dwarf_Die *out)
{
	Dwarf *own = dwarf_cu_getdwarf(reference->cu), *supplement = dwarf_getalt(own);
	const char *identification = elf_getident(dwarf_getelf(own), NULL);
	if (!supplement || !identification)
		return false;
	bool big_endian = identification[EI_DATA] == ELFDATA2MSB;
	uint64_t offset = reference->form == DW_FORM_ref_sup4 ? usp_load_u32(reference->valp, big_endian)
							      : usp_load_u64(reference->valp, big_endian);
	return dwarf_offdie(supplement, offset, out) != NULL;
}

bool usp_die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *out)
{
	Dwarf_Attribute reference;
	Dwarf_Die target;
	if (!dwarf_attr(die, name, &reference))
		return false;
	bool is_in_supplement = reference.form == DW_FORM_ref_sup4 || reference.form == DW_FORM_ref_sup8;
	if (is_in_supplement ? !follow_into_supplement(&reference, &target) : !dwarf_formref_die(&reference, &target))
		return false;
	*out = target;
	return true;
}

static bool step_to_declaration(Dwarf_Die *die)
{
	return usp_die_follow(die, DW_AT_abstract_origin, die) || usp_die_follow(die, DW_AT_specification, die);
}

bool usp_die_holder(Dwarf_Die *die, unsigned name, Dwarf_Die *out)
{
	*out = *die;
	for (unsigned hops = 0; !dwarf_hasattr(out, name); hops++)
		if (hops == MOST_HOPS || !step_to_declaration(out))
			return false;
	return true;
}

Dwarf_Die usp_die_declaration(Dwarf_Die *die)
{
	Dwarf_Die declaration = *die;
	for (unsigned hops = 0; hops < MOST_HOPS && step_to_declaration(&declaration);)
		hops++;
	return declaration;
}

const char *usp_die_text(Dwarf_Die *die, unsigned name)
{
	Dwarf_Die holder;
	Dwarf_Attribute attribute;
	return usp_die_holder(die, name, &holder) ? dwarf_formstring(dwarf_attr(&holder, name, &attribute)) : NULL;
}

uint64_t usp_die_number(Dwarf_Die *die, unsigned name)
{
	Dwarf_Die holder;
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	bool found = usp_die_holder(die, name, &holder) &&
		     dwarf_formudata(dwarf_attr(&holder, name, &attribute), &value) == 0;
	return found ? value : 0;
}

bool usp_die_has(Dwarf_Die *die, unsigned name)
{
	Dwarf_Die holder;
	return usp_die_holder(die, name, &holder);
}

const char *usp_die_linkage_name(Dwarf_Die *die)
{
	return usp_die_text(die, DW_AT_linkage_name) ?: usp_die_text(die, DW_AT_MIPS_linkage_name);
}
