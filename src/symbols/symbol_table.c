#include "symbols/symbol_table.h"

enum {
	NESTED_SYMBOLS = 4 // How many symbols may lie inside another without hiding the rest of it.
};

static int compare_addresses(const void *left, const void *right)
{
	const struct usp_symbol_candidate *a = left, *b = right;
	return USP_COMPARE(a->symbol.address, b->symbol.address);
}

static void sort(usp_symbol_candidates *candidates)
{
	for (size_t i = 1; i < candidates->count; i++) {
		if (candidates->items[i].symbol.address < candidates->items[i - 1].symbol.address) {
			usp_vec_sort(candidates, compare_addresses);
			return;
		}
	}
}

/** Picks among aliases the name that a programmer would have written: free, not __libc_free or cfree. */
static bool is_better(const struct usp_symbol_candidate *a, const struct usp_symbol_candidate *b)
{
	const char *first = a->symbol.name, *second = b->symbol.name;
	if (!first || !second)
		return first != NULL;
	int order = USP_COMPARE(a->symbol.size != 0, b->symbol.size != 0);
	if (!order)
		order = USP_COMPARE(a->rank, b->rank);
	if (!order)
		order = USP_COMPARE(a->visibility != 0, b->visibility != 0);
	if (!order)
		order = USP_COMPARE(strspn(second, "_"), strspn(first, "_"));
	if (!order)
		order = USP_COMPARE(a->visibility, b->visibility);
	if (!order)
		order = USP_COMPARE(strcspn(second, "@"), strcspn(first, "@"));
	return order ? order > 0 : strcmp(first, second) < 0;
}

bool usp_symbol_table_build(struct usp_symbol_table *table, usp_symbol_candidates *candidates)
{
	usp_symbol_table_deinit(table);
	if (!usp_vec_reserve(&table->symbols, candidates->count))
		return false;
	sort(candidates);
	const struct usp_symbol_candidate *items = candidates->items;
	uint64_t covered_to = 0;
	for (size_t next = 0; next < candidates->count;) {
		const struct usp_symbol_candidate *best = &items[next++];
		for (; next < candidates->count && items[next].symbol.address == best->symbol.address; next++)
			if (is_better(&items[next], best))
				best = &items[next];
		struct usp_symbol symbol = best->symbol;
		// A label inside a function does not take over from it.
		if (!symbol.size && symbol.address >= covered_to && best->limit > symbol.address) {
			uint64_t end = next < candidates->count ? items[next].symbol.address : UINT64_MAX;
			symbol.size = USP_MIN(end, best->limit) - symbol.address;
		}
		if (symbol.name && symbol.size) {
			table->symbols.items[table->symbols.count++] = symbol;
			covered_to = USP_MAX(covered_to, symbol.address + symbol.size);
		}
	}
	return true;
}

const struct usp_symbol *usp_symbol_table_find(const struct usp_symbol_table *table, uint64_t address)
{
	size_t low = 0, high = table->symbols.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table->symbols.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t back = 1; back <= low && back <= NESTED_SYMBOLS + 1; back++) {
		const struct usp_symbol *symbol = &table->symbols.items[low - back];
		if (address - symbol->address < symbol->size)
			return symbol;
	}
	return NULL;
}

const struct usp_symbol *usp_symbol_table_named(const struct usp_symbol_table *table, const char *name)
{
	USP_FOR_EACH(symbol, &table->symbols)
		if (strcmp(symbol->name, name) == 0)
			return symbol;
	return NULL;
}

void usp_symbol_table_deinit(struct usp_symbol_table *table)
{
	usp_vec_deinit(&table->symbols);
}
