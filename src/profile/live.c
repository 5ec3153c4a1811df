#include "profile/live.h"

struct usp_live_function {
	uint64_t self, total;
	uint64_t last_sample; // Recursion counts once.
};

bool usp_live_add(struct usp_live_profile *live, const struct usp_event *event)
{
	bool kept;
	if (!usp_frame_table_name(&live->table, &event->stack, &live->frames, &kept) ||
	    !usp_vec_extend_to(&live->functions, live->table.functions.count))
		return false;
	uint64_t weight = event->period << 8; // Room below it, so that a period of 1 can fade.
	live->weight += weight;
	live->samples++;
	const struct usp_profile_frame *frames = live->table.frames.items;
	for (size_t i = 0; i < live->frames.count; i++) {
		uint32_t id = frames[live->frames.items[i]].function;
		struct usp_live_function *function = &live->functions.items[id];
		if (function->last_sample == live->samples)
			continue;
		*function = (struct usp_live_function){ function->self + (i ? 0 : weight), function->total + weight,
							live->samples };
		if (i + 1 == live->frames.count)
			break;
		uint64_t call = (uint64_t)id << 32 | frames[live->frames.items[i + 1]].function;
		if (!usp_map_set(&live->calls, call, usp_map_get(&live->calls, call) + weight))
			return false;
	}
	return true;
}

bool usp_live_fade(struct usp_live_profile *live, unsigned eighths)
{
	live->weight = live->weight / 8 * eighths;
	USP_FOR_EACH(function, &live->functions) {
		function->self = function->self / 8 * eighths;
		function->total = function->total / 8 * eighths;
	}
	USP_AUTO_DEINIT(usp_map) struct usp_map before = live->calls;
	live->calls = (struct usp_map){ 0 };
	for (size_t i = 0; i < before.capacity; i++)
		if (before.entries[i].value &&
		    !usp_map_set(&live->calls, before.entries[i].key, before.entries[i].value / 8 * eighths))
			return false;
	return true;
}

static int compare_by_total(const void *left, const void *right)
{
	const struct usp_live_row *a = left, *b = right;
	return USP_COMPARE(b->total, a->total) ?: USP_COMPARE(a->function, b->function);
}

static int compare_by_self(const void *left, const void *right)
{
	const struct usp_live_row *a = left, *b = right;
	return USP_COMPARE(b->self, a->self) ?: compare_by_total(left, right);
}

bool usp_live_rank(struct usp_live_profile *live, bool by_total)
{
	live->rows.count = 0;
	for (uint32_t id = 0; id < live->functions.count; id++) {
		const struct usp_live_function *function = &live->functions.items[id];
		if (function->total &&
		    !usp_vec_push(&live->rows, (struct usp_live_row){ id, function->self, function->total }))
			return false;
	}
	usp_vec_sort(&live->rows, by_total ? compare_by_total : compare_by_self);
	return true;
}

bool usp_live_rank_callers(struct usp_live_profile *live, uint32_t function)
{
	live->rows.count = 0;
	for (size_t i = 0; i < live->calls.capacity; i++) {
		const struct usp_map_entry *call = &live->calls.entries[i];
		uint32_t caller = call->key;
		if (call->value && call->key >> 32 == function &&
		    !usp_vec_push(&live->rows,
				  (struct usp_live_row){ caller, live->functions.items[caller].self, call->value }))
			return false;
	}
	usp_vec_sort(&live->rows, compare_by_total);
	return true;
}

void usp_live_profile_deinit(struct usp_live_profile *live)
{
	usp_frame_table_deinit(&live->table);
	usp_vec_deinit(&live->functions);
	usp_map_deinit(&live->calls);
	usp_vec_deinit(&live->frames);
	usp_vec_deinit(&live->rows);
}
