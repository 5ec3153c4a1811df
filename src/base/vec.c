#include "base/vec.h"

bool usp_vec_grow(void *items_slot, size_t *capacity, size_t count, size_t extra, size_t item_size)
{
	size_t needed, bytes;
	if (__builtin_add_overflow(count, extra, &needed))
		return false;
	size_t grown = USP_MAX(needed, *capacity + *capacity / 2 + 8);
	if (__builtin_mul_overflow(grown, item_size, &bytes))
		return false;
	void *items;
	memcpy(&items, items_slot, sizeof(items));
	items = realloc(items, bytes);
	if (!items)
		return false;
	memcpy(items_slot, &items, sizeof(items));
	*capacity = grown;
	return true;
}
