/* The CPU time that the kernel has counted for a task. Anyone may read it, of any task. */
#pragma once

#include <sys/resource.h>

#include "base/util.h"

/** In nanoseconds. `all` is exact, but may lag by a scheduler tick for each thread that runs just now. Most kernels
 *  only estimate `kernel`, from what their ticks happen to hit. */
struct usp_cpu_time {
	uint64_t all, kernel;
};

/* Each is false once the task has been reaped. */

/** Of all its threads, also those that have ended. */
bool usp_cpu_time_of_process(int32_t pid, struct usp_cpu_time *out);
bool usp_cpu_time_of_thread(int32_t tid, struct usp_cpu_time *out);
/** Of a process and the children that it has reaped, to a hundredth of a second. */
bool usp_cpu_time_of_family(int32_t pid, struct usp_cpu_time *out);

struct usp_cpu_time usp_cpu_time_of_usage(const struct rusage *usage);

/** What was added from `earlier` to `later`. */
struct usp_cpu_time usp_cpu_time_since(struct usp_cpu_time earlier, struct usp_cpu_time later);
