/* Counts events, without sampling. */
#pragma once

#include "record/event_spec.h"
#include "record/subject.h"

/** Summed over threads or CPUs, since the counters were opened. */
struct usp_count {
	bool supported;
	uint64_t value;
	uint64_t enabled_ns, running_ns; // They differ where events had to share the hardware's counters.
};

/** What the count would have been had it run all the time. */
static inline double usp_count_scaled(struct usp_count count)
{
	return count.running_ns ? (double)count.value * count.enabled_ns / count.running_ns : 0;
}

struct usp_counter {
	int fd;
	uint32_t event;
};

/** All zero at first. */
struct usp_counters {
	USP_VEC(struct usp_counter) opened;
};

/** A command's counters start at its exec, others at once. An event that the machine lacks is no failure. The specs'
 *  attributes become what the kernel was given. Also after a failure, the caller deinitialises *counters. */
enum usp_status usp_counters_open(struct usp_counters *counters, struct usp_event_specs *specs,
				  const struct usp_subject *subject, struct usp_error *err);
/** `counts` has room for each event. */
void usp_counters_read(const struct usp_counters *counters, struct usp_count *counts, size_t event_count);
void usp_counters_deinit(struct usp_counters *counters);
