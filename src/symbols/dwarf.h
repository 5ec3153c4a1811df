/* Lines and inlined calls, over libdw. A unit is indexed when an address first falls in it. */
#pragma once

#include <unspool/elf.h>

#include "symbols/module.h"

struct usp_dwarf;

/** `supplement` is the file that dwz made for this one, or NULL. Both must outlast the result. Without `lines` it gives
 * only functions, and is quicker to make. */
enum usp_status usp_dwarf_create(struct usp_elf *elf, struct usp_elf *supplement, bool lines, struct usp_dwarf **out,
				 struct usp_error *err);
void usp_dwarf_destroy(struct usp_dwarf *dwarf);
USP_DEFINE_AUTO(usp_dwarf)

/** As usp_module_names, but the names are mangled, `inlined` is not set, and the count is 0 if nothing is known.
 *  Once memory has run out it is false, and knows nothing more. */
USP_MUST_CHECK bool usp_dwarf_names(struct usp_dwarf *dwarf, uint64_t vaddr, struct usp_name names[USP_MAX_NAMES],
				    size_t *count);
