/* What `print` writes: each event, in time order. A failure of the trace comes after the good events before it. */
#pragma once

#include "base/buffer.h"
#include "symbols/android.h"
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

struct usp_frame_place {
	uint64_t address;
	bool inlined;
	bool guessed; // The frame is the marker for a guess, and has no address.
};

/** A stack with a frame for each function, inlined ones and guesses too; the two lists run side by side. All zero is
 * empty. */
struct usp_named_stack {
	USP_VEC(struct usp_art_frame) frames;
	USP_VEC(struct usp_frame_place) places;
};

/** False when out of memory. */
bool usp_named_stack_fill(struct usp_named_stack *out, const struct usp_trace *trace, const struct usp_stack *stack);
void usp_named_stack_deinit(struct usp_named_stack *stack);
