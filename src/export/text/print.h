/* What `print` writes: each event, in time order. A failure of the trace comes after the good events before it. */
#pragma once

#include "base/buffer.h"
#include "event/frames.h"
#include "trace/trace.h"

struct usp_print_options {
	bool clock_gmt;	    // Times of day are UTC, not local.
	bool clock_seconds; // Times are seconds on the input's clock.
	bool no_delta;
};

/** In babeltrace2's layout. A call stack follows its event, a frame on each line. */
enum usp_status usp_print_text(struct usp_trace *trace, const struct usp_print_options *options, FILE *file,
			       struct usp_error *err);
enum usp_status usp_print_jsonl(struct usp_trace *trace, FILE *file, struct usp_error *err);
