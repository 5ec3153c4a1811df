#include "symbols/dwarf/range_index.h"

#include "base/search.h"

static int compare_ranges(const void *left, const void *right)
{
	const struct usp_range *a = left, *b = right;
	return a->start != b->start ? USP_COMPARE(a->start, b->start) : USP_COMPARE(a->id, b->id);
}

bool usp_range_index_finish(struct usp_range_index *index)
{
	USP_AUTO_DEINIT(usp_range_index) struct usp_range_index given = *index, open = { 0 };
	*index = (struct usp_range_index){ 0 };
	if (!usp_vec_reserve(&open.ranges, given.ranges.count))
		return false;
	usp_vec_sort(&given.ranges, compare_ranges);
	uint64_t position = 0;
	for (size_t i = 0; i <= given.ranges.count; i++) {
		uint64_t next = i < given.ranges.count ? given.ranges.items[i].start : UINT64_MAX;
		// Up to the next start, each address belongs to the range that opened last and has not ended.
		while (open.ranges.count && position < next) {
			const struct usp_range *inner = &open.ranges.items[open.ranges.count - 1];
			struct usp_range piece = { position, USP_MIN(inner->end, next), inner->id };
			if (piece.start < piece.end && !usp_vec_push(&index->ranges, piece))
				return false;
			position = USP_MAX(position, piece.end);
			open.ranges.count -= inner->end <= next;
		}
		position = next;
		if (i < given.ranges.count)
			open.ranges.items[open.ranges.count++] = given.ranges.items[i];
	}
	return true;
}

uint32_t usp_range_index_find(const struct usp_range_index *index, uint64_t address)
{
	const struct usp_range *ranges = index->ranges.items;
	size_t next = USP_COUNT_LEADING(i, index->ranges.count, ranges[i].end <= address);
	return next < index->ranges.count && ranges[next].start <= address ? ranges[next].id : USP_NO_ID;
}

void usp_range_index_deinit(struct usp_range_index *index)
{
	usp_vec_deinit(&index->ranges);
}
