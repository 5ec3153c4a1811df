/* Unwinds a recording's kept stacks again, and writes each step. */
#pragma once

#include <stdio.h>

#include "perfdata/replay.h"

#define USP_NO_SAMPLE UINT64_MAX

struct usp_steps_request {
	uint64_t sample;    // The one to show, counted from 0, or USP_NO_SAMPLE.
	bool failed;	    // Shows each walk that does not reach its root.
	bool override_mode; // By the replay's, in place of the mode that each sample was recorded with.
};

/** With nothing to show, it writes a summary: the embedded files, and how the walks end. */
enum usp_status usp_write_unwind_steps(struct usp_perf_replay *replay, struct usp_steps_request request, FILE *file,
				       struct usp_error *err);
