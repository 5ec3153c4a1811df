// For the targets whose input names code.
#pragma once
#undef NDEBUG
#include <assert.h>

#include "symbols/symbolizer.h"

enum {
	MOST_LOOKUPS = 64
};

static inline struct usp_symbolizer *new_symbolizer(struct usp_symbolizer_options options)
{
	struct usp_symbolizer *symbolizer = NULL;
	options.no_download = true;
	return usp_symbolizer_create(&options, &symbolizer, NULL) == USP_OK ? symbolizer : NULL;
}

/** The table is in order, and each of its symbols is found at its own address. */
static inline void check_symbols(struct usp_module *module, const struct usp_symbol_table *table)
{
	for (size_t i = 0; i < table->symbols.count; i++) {
		const struct usp_symbol *symbol = &table->symbols.items[i];
		assert(i == 0 || symbol[-1].address < symbol->address);
		assert(usp_symbol_table_find(table, symbol->address) == symbol);
		struct usp_name names[USP_MAX_NAMES];
		if (i < MOST_LOOKUPS)
			usp_module_names(module, symbol->address + symbol->size / 2, true, names);
	}
}
