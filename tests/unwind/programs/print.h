/* The line that test_scenarios.py reads for each walk: scenario, walker, end, then lookup address and method. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include <unspool/unwind.h>

static inline void print_walk(const char *scenario, const char *walker, const struct usp_snapshot *walk)
{
	printf("%s %s %" PRIu32, scenario, walker, walk->end);
	for (const struct usp_frame *frame = walk->frames; frame < walk->frames + walk->count; frame++)
		printf(" %" PRIx64 ":%" PRIu32, frame->pc - frame->after_call, frame->method);
	printf("\n");
}
