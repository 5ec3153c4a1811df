/* Off-CPU time in simpleperf's and hiperf's recordings: a sched:sched_switch sample weighs the time until its thread is
 * next seen running. */
#pragma once

#include "perfdata/file.h"

typedef USP_VEC(uint64_t) usp_wait_list;

bool usp_perf_is_switch_event(const struct usp_perfdata *file, const struct usp_perf_attr *attr);

/** Reads the recording once, and lists the wait of each such sample, in time order. One that never ends weighs 0. */
enum usp_status usp_perf_find_waits(struct usp_perfdata *file, usp_wait_list *out, struct usp_error *err);
