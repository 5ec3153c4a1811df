/* The filter of --during. Whether a span counts may be known only at its end, so a first pass over the inputs that hold
 * its events finds the times that count on each thread. */
#pragma once

#include "trace/intervals.h"
#include "trace/spans.h"
#include "trace/timeline.h"

/** All zero is empty. */
struct usp_during {
	USP_VEC(usp_intervals) threads;
	struct usp_map by_thread; // Index plus 1.
};

/** Makes the first pass. A seek must follow. */
enum usp_status usp_during_init(struct usp_during *during, struct usp_timeline *timeline,
				const struct usp_spans_options *options, struct usp_error *err);
/** Both ends are within a span. */
bool usp_during_contains(const struct usp_during *during, const struct usp_event *event);
void usp_during_deinit(struct usp_during *during);
