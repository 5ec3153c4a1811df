/* A profile of the last few seconds: each function's weight, which fades, and that of its callers. */
#pragma once

#include "event/frames.h"

struct usp_live_row {
	uint32_t function;
	uint64_t self, total;
};

/** All zero but `table.symbolizer` is empty. */
struct usp_live_profile {
	struct usp_frame_table table;
	uint64_t weight, samples;
	USP_VEC(struct usp_live_sum) functions, calls;
	struct usp_interner call_keys; // Numbers the calls.
	usp_id_list frames;
	USP_VEC(struct usp_live_row) rows;
};

/* What returns bool is false when out of memory. */
USP_MUST_CHECK bool usp_live_add(struct usp_live_profile *live, const struct usp_event *event);
/** Sets `rows` to the functions, heaviest first. */
USP_MUST_CHECK bool usp_live_rank(struct usp_live_profile *live, bool by_total);
/** Sets `rows` to the callers of a function; `total` is the weight of their calls to it. */
USP_MUST_CHECK bool usp_live_rank_callers(struct usp_live_profile *live, uint32_t function);
/** Keeps this many eighths of every weight. */
void usp_live_fade(struct usp_live_profile *live, unsigned eighths);
void usp_live_profile_deinit(struct usp_live_profile *live);
