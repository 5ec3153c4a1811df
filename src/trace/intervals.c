#include "trace/intervals.h"

#include "base/search.h"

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
	size_t next = USP_COUNT_LEADING(i, set->count, set->items[i].end < number);
	return next < set->count && set->items[next].begin <= number;
}
