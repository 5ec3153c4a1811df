/* A binary heap that merges streams by time. Equal times go by `order`. */
#pragma once

#include "base/util.h"

struct usp_heap_item {
	int64_t time;
	size_t order;
};

static inline bool usp_heap_before(struct usp_heap_item a, struct usp_heap_item b)
{
	return a.time < b.time || (a.time == b.time && a.order < b.order);
}

/** Puts `item` in the place of the one at `index`, and lets it sink. */
static inline void usp_heap_replace(struct usp_heap_item *items, size_t count, size_t index, struct usp_heap_item item)
{
	for (size_t child; (child = 2 * index + 1) < count; index = child) {
		child += child + 1 < count && usp_heap_before(items[child + 1], items[child]);
		if (!usp_heap_before(items[child], item))
			break;
		items[index] = items[child];
	}
	items[index] = item;
}

static inline void usp_heap_build(struct usp_heap_item *items, size_t count)
{
	for (size_t i = count / 2; i--;)
		usp_heap_replace(items, count, i, items[i]);
}

static inline void usp_heap_pop(struct usp_heap_item *items, size_t *count)
{
	--*count;
	usp_heap_replace(items, *count, 0, items[*count]);
}
