/* Attributes of DWARF entries, also those that an entry inherits from its declaration. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/util.h"

/** Follows a reference. False if the entry has none of this name, or it leads nowhere. */
bool usp_die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *out);

/** The first entry with this attribute, on the way from an inlined call or a definition to its declaration. */
bool usp_die_holder(Dwarf_Die *die, unsigned name, Dwarf_Die *out);

/** The end of that way, which lies within the function's scopes. */
Dwarf_Die usp_die_declaration(Dwarf_Die *die);

/* These look along that way. They give NULL, 0 or false for an attribute that is missing. */
const char *usp_die_text(Dwarf_Die *die, unsigned name);
uint64_t usp_die_number(Dwarf_Die *die, unsigned name);
bool usp_die_has(Dwarf_Die *die, unsigned name);
const char *usp_die_linkage_name(Dwarf_Die *die);

#define USP_FOR_EACH_CHILD(child, parent)                                                  \
	for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_; \
	     more_ = dwarf_siblingof(&child, &child) ? NULL : &child)
