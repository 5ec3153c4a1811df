/* CLOCK_MONOTONIC for one writer, at the cost of reading the CPU's counter: the real clock is read four times a
 * millisecond at most, and the counter tells the time since. Safe in a signal handler. */
#pragma once

#include "base/util.h"

/** All zero reads the real clock every time. */
struct usp_ticks {
	bool usable;
	uint64_t anchor, anchor_time;
	uint64_t reach; // Ticks after the anchor for which `rate` is trusted.
	uint64_t rate;	// Nanoseconds a tick, times 2^32. 0 until two measurements agree.
	uint64_t measured_rate, measured_from, measured_from_time;
};

static inline uint64_t usp_ticks_read(void)
{
#if defined(__x86_64__) || defined(__i386__)
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t ticks;
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#else
	return 0;
#endif
}

/** Whether the kernel keeps time by that counter, and so vouches that it is steady and the same on every CPU. */
bool usp_ticks_usable(void);

/** Reads the real clock, and takes a new anchor. */
uint64_t usp_ticks_anchor(struct usp_ticks *ticks);

/** False if a new anchor is due. */
static inline bool usp_ticks_estimate(const struct usp_ticks *ticks, uint64_t *time)
{
	if (USP_UNLIKELY(!ticks->reach))
		return false;
	uint64_t since = usp_ticks_read() - ticks->anchor;
	*time = ticks->anchor_time + (since * ticks->rate >> 32);
	return USP_LIKELY(since < ticks->reach);
}
