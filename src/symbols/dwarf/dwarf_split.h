/* Split DWARF. The binary keeps a skeleton of each unit, with its lines and addresses, and the unit's entries lie in a
 * .dwo file, in the object file, or in a .dwp package. Older releases of libdw read no package, and look for the other
 * files only where the compiler left them. So libdw is given one unit's entries, and their addresses are found here. */
#pragma once

#include "base/cursor.h"
#include "elf/handle.h"
#include "symbols/dwarf/dwarf_die.h"

struct usp_split_unit {
	Dwarf_Die die;
	struct usp_elf *view;
	Dwarf *libdw;
	struct usp_buffer own_entries;	  // Those of a .dwo file.
	struct usp_cursor entries, lists; // `lists` are of address ranges.
	struct usp_cursor addresses;	  // Its part of the binary's .debug_addr.
	uint64_t base;			  // What the ranges of a list count from at first.
	uint16_t version;
	uint8_t address_size, offset_size;
};

/** False unless the unit is a skeleton. `name` is that of its .dwo file. */
bool usp_is_skeleton(Dwarf_Die *unit, uint64_t *id, const char **name);

/** Opens the unit of a skeleton in `main`. Both files must outlast it. USP_E_NOT_FOUND if `file` does not hold it. */
enum usp_status usp_split_unit_open(struct usp_elf *main, Dwarf_Die *skeleton, struct usp_elf *file,
				    struct usp_split_unit **out, struct usp_error *err);
void usp_split_unit_destroy(struct usp_split_unit *unit);
USP_DEFINE_AUTO(usp_split_unit)

/** Visits the address ranges of one of its entries. False if a visit is. */
bool usp_split_unit_ranges(const struct usp_split_unit *unit, Dwarf_Die *die,
			   bool (*visit)(void *context, uint64_t start, uint64_t end), void *context);
