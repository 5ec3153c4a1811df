/* Clocks, in nanoseconds. Safe in a signal handler. */
#pragma once

#include <time.h>

#include "base/util.h"

static inline uint64_t usp_clock_read(clockid_t clock)
{
	struct timespec now = { 0 };
	clock_gettime(clock, &now);
	return now.tv_sec * USP_NS_PER_S + now.tv_nsec;
}

static inline uint64_t usp_now(void)
{
	return usp_clock_read(CLOCK_MONOTONIC);
}
