#include "trace/intervals.h"

bool usp_intervals_add(usp_intervals *set, struct usp_interval interval)
{
	for (; set->count && set->items[set->count - 1].end >= interval.begin; set->count--) {
		interval.begin = USP_MIN(interval.begin, set->items[set->count - 1].begin);
		interval.end = USP_MAX(interval.end, set->items[set->count - 1].end);
	}
	return usp_vec_push(set, interval);
}

bool usp_intervals_contain(const usp_intervals *set, int64_t number)
{
	size_t low = 0, high = set->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (set->items[middle].end < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low < set->count && set->items[low].begin <= number;
}
