/* Functions without names. An unwind table says where each starts and ends, and it is then called MODULE+0xSTART,
 * where START is the file's own address. Such a name never hides a true one, also not where a recording stored it. */
#pragma once

#include "base/table.h"
#include "symbols/symbol_table.h"

/** What a module knows of them. All zero is nothing. */
struct usp_bounds {
	struct usp_symbol_table stored; // From recordings.
	struct usp_map by_start;	// Those that were handed out. They lie in the module's arena.
};

/** Whether a stored symbol is one that usp_module_bounds made. */
bool usp_is_bounds_name(const struct usp_module *module, const char *name);

/** Adds those of the stored symbols that are. False when out of memory. */
USP_MUST_CHECK bool usp_module_store_bounds(struct usp_module *module, const struct usp_stored_symbols *stored);

/** The function that covers a module address, whether or not it has a symbol. NULL if its bounds are not known. It
 *  lives as long as the symbolizer. */
const struct usp_symbol *usp_module_bounds(struct usp_module *module, uint64_t address);

/** usp_module_symbol, or else usp_module_bounds. */
const struct usp_symbol *usp_module_function(struct usp_module *module, uint64_t address);

void usp_bounds_deinit(struct usp_bounds *bounds);
