/* Symbols in order of address. */
#pragma once

#include "base/vec.h"
#include "symbols/module.h"

struct usp_table_entry {
	struct usp_symbol symbol;
	const char *shown; // Once it has been asked for.
	uint64_t limit;	   // A symbol of size 0 reaches to the next one, but not past this.
	uint32_t rank;	   // Of several at one address, the highest stays.
};

typedef USP_VEC(struct usp_table_entry) usp_symbol_table;

/** Sorts the entries, keeps one for each address, and sizes those that have no size. */
void usp_symbol_table_finish(usp_symbol_table *table);

/** For code that is replaced at run time: of entries that overlap, only the one of the highest rank stays. */
void usp_symbol_table_drop_replaced(usp_symbol_table *table);

/** NULL if no symbol covers the address. */
struct usp_table_entry *usp_symbol_table_find(const usp_symbol_table *table, uint64_t address);
