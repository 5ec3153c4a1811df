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

static int compare_beginnings(const void *a, const void *b)
{
	return USP_COMPARE(((const struct usp_interval *)a)->begin, ((const struct usp_interval *)b)->begin);
}

void usp_intervals_put_in_order(usp_intervals *set)
{
	usp_vec_sort(set, compare_beginnings);
	size_t kept = 0;
	USP_FOR_EACH(interval, set) {
		struct usp_interval *last = kept ? &set->items[kept - 1] : NULL;
		if (last && last->end >= interval->begin)
			last->end = USP_MAX(last->end, interval->end);
		else
			set->items[kept++] = *interval;
	}
	set->count = kept;
}

bool usp_intervals_contain(const usp_intervals *set, int64_t number)
{
	size_t next = USP_COUNT_LEADING(i, set->count, set->items[i].end < number);
	return next < set->count && set->items[next].begin <= number;
}
