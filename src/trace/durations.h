/* How long spans took, grouped by their names or fields. */
#pragma once

#include "trace/grouping.h"
#include "trace/spans.h"
#include "trace/trace.h"

struct usp_duration_key {
	const char *name; // As it was written; "span" for the span's name.
	bool is_field;
	size_t field; // Its index in a group.
};

/** Times are in nanoseconds, and of the finished spans alone. Percentiles go by nearest rank. */
struct usp_duration_row {
	const char **keys; // NULL where neither end had the field.
	uint64_t count, unfinished;
	uint64_t total, mean, median, p99, max;
	struct usp_map histogram; // Duration to count, while gathering.
};

/** All zero must be initialised. */
struct usp_durations {
	USP_VEC(struct usp_duration_key) keys;
	USP_VEC(struct usp_duration_row) rows; // Once gathered, the largest total first.
	struct usp_span_counts counts;
	uint64_t events;	     // That the filters left.
	uint64_t lost, lost_packets; // While recording.

	struct usp_spans *spans;
	struct usp_grouping grouping;
	bool by_name;
	struct usp_interner strings;
	struct usp_interner beginnings, groups; // What spans had at their beginnings, and at both ends.
	struct usp_arena arena;
};

/** `sort` is a list of fields, of either end, with commas; `span`, `event` and `name` are the span's name, as NULL is.
 */
enum usp_status usp_durations_init(struct usp_durations *durations, const struct usp_trace *trace,
				   const struct usp_spans_options *options, const char *sort, struct usp_error *err);
/** Reads the trace to its end. After a failure other than USP_E_NOMEM the rows hold what came before it. */
enum usp_status usp_durations_gather(struct usp_durations *durations, struct usp_trace *trace, struct usp_error *err);
void usp_durations_deinit(struct usp_durations *durations);
