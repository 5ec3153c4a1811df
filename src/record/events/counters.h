/* Counts events, without sampling.
 * The kernel takes a thread's counter on one CPU to be enabled wherever the thread runs, so its times would scale the
 * count up as if it had shared the hardware. The time that the thread ran on that CPU is measured apart, by a clock. */
#pragma once

#include "record/events/event_spec.h"
#include "record/process/subject.h"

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
	uint32_t clock; // One more than the index of its thread's clock on its CPU, or 0 if it needs none.
};

struct usp_cpu_clock {
	int fd;
	uint64_t running_ns; // At the last reading.
};

/** All zero at first. */
struct usp_counters {
	USP_VEC(struct usp_counter) opened;
	USP_VEC(struct usp_cpu_clock) clocks;
};

/** A command's counters start at its exec, others at once. An event that the machine lacks is no failure. The specs'
 *  attributes become what the kernel was given, and `on_some_cores` is set where only some kinds of core took one. Also
 * after a failure, the caller deinitialises *counters. */
enum usp_status usp_counters_open(struct usp_counters *counters, struct usp_event_specs *specs,
				  const struct usp_subject *subject, struct usp_error *err);
/** `counts` has room for each event. */
void usp_counters_read(struct usp_counters *counters, struct usp_count *counts, size_t event_count);
void usp_counters_deinit(struct usp_counters *counters);
