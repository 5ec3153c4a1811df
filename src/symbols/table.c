#include "symbols/table.h"

/* Of aliases, people know the one with the fewest leading underscores, and then the shortest. */
static int compare_entries(const void *left, const void *right)
{
	const struct usp_table_entry *a = left, *b = right;
	const char *x = a->symbol.name, *y = b->symbol.name;
	return USP_COMPARE(a->symbol.address, b->symbol.address) ?: USP_COMPARE(b->rank, a->rank)
	       ?: USP_COMPARE(strspn(x, "_"), strspn(y, "_")) ?: USP_COMPARE(strcspn(x, "@"), strcspn(y, "@")) ?: strcmp(x, y);
}

static bool covers(const struct usp_symbol *symbol, uint64_t address)
{
	return address - symbol->address < symbol->size;
}

/* Most tables come sorted but for their aliases, and then only those need the full comparison. */
static void sort(usp_symbol_table *table)
{
	struct usp_table_entry *items = table->items;
	for (size_t i = 1; i < table->count; i++) {
		if (items[i - 1].symbol.address > items[i].symbol.address) {
			usp_vec_sort(table, compare_entries);
			return;
		}
	}
	for (size_t first = 0, i = 1; i <= table->count; i++) {
		if (i < table->count && items[i].symbol.address == items[first].symbol.address)
			continue;
		if (i - first > 1)
			qsort(items + first, i - first, sizeof(*items), compare_entries);
		first = i;
	}
}

void usp_symbol_table_finish(usp_symbol_table *table)
{
	sort(table);
	size_t kept = 0;
	USP_FOR_EACH(entry, table) {
		const struct usp_symbol *last = kept ? &table->items[kept - 1].symbol : NULL;
		// A label within a function is no function of its own.
		if (!last || (last->address != entry->symbol.address &&
			      (entry->symbol.size || !covers(last, entry->symbol.address))))
			table->items[kept++] = *entry;
	}
	table->count = kept;
	for (size_t i = 0; i < kept; i++) {
		struct usp_table_entry *entry = &table->items[i];
		uint64_t end = i + 1 < kept ? USP_MIN(entry[1].symbol.address, entry->limit) : entry->limit;
		if (!entry->symbol.size && end > entry->symbol.address)
			entry->symbol.size = end - entry->symbol.address;
	}
}

void usp_symbol_table_drop_replaced(usp_symbol_table *table)
{
	sort(table);
	size_t kept = 0;
	USP_FOR_EACH(entry, table) {
		bool overlaps = kept && covers(&table->items[kept - 1].symbol, entry->symbol.address);
		if (!overlaps || entry->rank > table->items[kept - 1].rank) {
			kept -= overlaps;
			table->items[kept++] = *entry;
		}
	}
	table->count = kept;
}

struct usp_table_entry *usp_symbol_table_find(const usp_symbol_table *table, uint64_t address)
{
	enum {
		MOST_NESTED = 4
	}; // Assembly can put a few sized entry points within one function.
	size_t low = 0, high = table->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table->items[middle].symbol.address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t back = 1; back <= USP_MIN(low, MOST_NESTED); back++)
		if (covers(&table->items[low - back].symbol, address))
			return &table->items[low - back];
	return NULL;
}
