/* Writes what `stat` counted, in perf's layouts. */
#pragma once

#include <stdio.h>

#include "record/events/counters.h"

/** A quantity over several runs. All zero is none. */
struct usp_series {
	double mean, squares;
	uint64_t count;
};

void usp_series_add(struct usp_series *series, double value);

struct usp_tally {
	bool supported;
	struct usp_series value; // Scaled to the whole time.
	uint64_t enabled_ns, running_ns;
};

void usp_tally_add(struct usp_tally *tally, struct usp_count count);

enum usp_counts_format {
	USP_COUNTS_TEXT,
	USP_COUNTS_JSON,       // One document.
	USP_COUNTS_JSON_LINES, // perf's: an object for each event.
	USP_COUNTS_SEPARATED,
};

struct usp_counts {
	enum usp_counts_format format;
	const char *separator, *subject;
	const struct usp_event_specs *specs;
	struct usp_tally tallies[USP_MAX_EVENTS];
	struct usp_series elapsed; // In seconds, as the three below are.
	double interval_end;	   // Since the start; 0 unless these are the counts of one interval.
	double user, system;	   // Of the command; negative if there is none.
};

enum usp_status usp_counts_write(const struct usp_counts *counts, FILE *file, struct usp_error *err);
