/* The context switches that `simpleperf record --trace-offcpu` and `perf record --switch-events` store. They are no
 * events of a trace, so whoever wants them reads the recording for them. */
#pragma once

#include "base/vec.h"

struct usp_perf_switch {
	uint64_t time;
	int32_t tid;
	bool on; // Onto a CPU, not off it.
};

/** All zero is empty. */
struct usp_perf_switches {
	USP_VEC(struct usp_perf_switch) list; // In time order.
	uint64_t first_sample_time, last_sample_time;
};

/** `path` is no pipe. Also after a failure, the caller deinitialises *out. */
enum usp_status usp_perf_switches_read(const char *path, struct usp_perf_switches *out, struct usp_error *err);
void usp_perf_switches_deinit(struct usp_perf_switches *switches);
