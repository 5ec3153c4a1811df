/* Hands the unwinder the tables of an address space. Any number of threads may call these at once. */
#pragma once

#include "symbols/space.h"
#include "unwind/offline.h"

/** For the `find_code` of a struct usp_stack_copy. `space` may be NULL. The first call for a module opens its file. */
struct usp_code usp_space_find_code(const struct usp_space *space, uint64_t address);

/** The module's one table, which lives as long as the symbolizer. NULL if its file cannot be had. */
struct usp_unwind_table *usp_module_unwind_table(struct usp_module *module);
