#include "profile/live.h"

enum {
	FRACTION_BITS = 8 // Of a weight, so that a period of 1 can fade.
};

struct usp_live_sum {
	uint64_t self, total;
	uint64_t last_sample; // Recursion counts once.
};

struct call {
	uint32_t callee, caller;
};

static void add_to_total(struct usp_live_sum *sum, uint64_t sample, uint64_t weight)
{
	if (sum->last_sample != sample)
		sum->total += weight;
	sum->last_sample = sample;
}

bool usp_live_add(struct usp_live_profile *live, const struct usp_event *event)
{
	struct usp_verdict verdict;
	if (!usp_frame_table_name(&live->table, &event->stack, &live->frames, &verdict) ||
	    !usp_vec_extend_to(&live->functions, live->table.functions.count))
		return false;
	uint64_t weight = event->period << FRACTION_BITS;
	live->weight += weight;
	live->samples++;
	uint32_t callee = USP_NO_ID;
	USP_FOR_EACH(frame, &live->frames) {
		uint32_t function = live->table.frames.items[*frame].function;
		add_to_total(&live->functions.items[function], live->samples, weight);
		if (callee == USP_NO_ID) {
			live->functions.items[function].self += weight;
		} else {
			uint32_t call =
				usp_intern(&live->call_keys, &(struct call){ callee, function }, sizeof(struct call));
			if (call == USP_NO_ID || !usp_vec_extend_to(&live->calls, (size_t)call + 1))
				return false;
			add_to_total(&live->calls.items[call], live->samples, weight);
		}
		callee = function;
	}
	return true;
}

void usp_live_fade(struct usp_live_profile *live, unsigned eighths)
{
	live->weight = live->weight / 8 * eighths;
	USP_FOR_EACH(function, &live->functions) {
		function->self = function->self / 8 * eighths;
		function->total = function->total / 8 * eighths;
	}
	USP_FOR_EACH(call, &live->calls)
		call->total = call->total / 8 * eighths;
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
	usp_frame_table_follow_maps(&live->table);
	live->rows.count = 0;
	for (uint32_t id = 0; id < live->functions.count; id++) {
		const struct usp_live_sum *function = &live->functions.items[id];
		if (function->total &&
		    !usp_vec_push(&live->rows, (struct usp_live_row){ id, function->self, function->total }))
			return false;
	}
	usp_vec_sort(&live->rows, by_total ? compare_by_total : compare_by_self);
	return true;
}

bool usp_live_rank_callers(struct usp_live_profile *live, uint32_t function)
{
	usp_frame_table_follow_maps(&live->table);
	live->rows.count = 0;
	for (size_t i = 0; i < live->calls.count; i++) {
		const struct call *call = live->call_keys.keys.items[i].data;
		struct usp_live_row row = { call->caller, live->functions.items[call->caller].self,
					    live->calls.items[i].total };
		if (call->callee == function && row.total && !usp_vec_push(&live->rows, row))
			return false;
	}
	usp_vec_sort(&live->rows, compare_by_total);
	return true;
}

void usp_live_profile_deinit(struct usp_live_profile *live)
{
	usp_frame_table_deinit(&live->table);
	usp_vec_deinit(&live->functions);
	usp_vec_deinit(&live->calls);
	usp_interner_deinit(&live->call_keys);
	usp_vec_deinit(&live->frames);
	usp_vec_deinit(&live->rows);
}
