/* The perf sampler's events and rings. Each CPU has a ring for samples, and another for mappings and tasks: those wake
 * us at once, so that a binary is opened while its process lives, and a flood of samples cannot push them out.
 * A third ring tells when the subject's threads got and left the CPU. What it loses is no loss of samples. */
#pragma once

#include "base/table.h"
#include "record/samplers/ring.h"
#include "record/samplers/sampler.h"

struct usp_cpu_rings {
	struct usp_perf_ring samples, tasks, switches;
};

/* In place of the index of a spec. */
#define USP_TASKS_EVENT USP_NO_ID
#define USP_SWITCHES_EVENT (USP_NO_ID - 1)

struct usp_opened_event {
	int fd;
	uint32_t index; // Of its spec.
};

/** All zero at first. */
struct usp_perf_events {
	USP_VEC(struct usp_cpu_rings) rings;
	USP_VEC(struct usp_opened_event) opened;
	struct usp_map by_id; // The kernel's id to one more than a place in `opened`.
	struct perf_event_attr tracking, switching;
};

/** Also after a failure, the caller deinitialises *events. */
enum usp_status usp_perf_events_open(struct usp_perf_events *events, struct usp_sampling *sampling,
				     struct usp_error *err);
void usp_perf_events_enable(const struct usp_perf_events *events, bool enabled);
/** How many samples the kernel says that it lost, where it can (Linux 6.0). */
uint64_t usp_perf_events_lost(const struct usp_perf_events *events, const struct usp_sampling *sampling);
/** Whether every task that was watched, with its children, has ended. */
bool usp_perf_events_hung_up(const struct usp_perf_events *events);
void usp_perf_events_deinit(struct usp_perf_events *events);
