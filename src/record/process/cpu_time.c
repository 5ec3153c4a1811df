#include "record/process/cpu_time.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "unwind/targets/proc.h"

/* The kernel has three clocks for each process. POSIX gives a name only to the last. */
enum process_clock {
	TICKS_IN_ALL,
	TICKS_IN_USER_MODE,
	TIME_ON_A_CPU,
};

static bool read_process_clock(int32_t pid, enum process_clock clock, uint64_t *out)
{
	struct timespec time;
	if (clock_gettime((clockid_t)(~(uint32_t)pid << 3 | clock), &time) != 0)
		return false;
	*out = time.tv_sec * USP_NS_PER_S + time.tv_nsec;
	return true;
}

bool usp_cpu_time_of_process(int32_t pid, struct usp_cpu_time *out)
{
	uint64_t user_ticks, all_ticks, all;
	if (!read_process_clock(pid, TICKS_IN_USER_MODE, &user_ticks) ||
	    !read_process_clock(pid, TICKS_IN_ALL, &all_ticks) || !read_process_clock(pid, TIME_ON_A_CPU, &all))
		return false;
	double kernel_share = all_ticks > user_ticks ? (double)(all_ticks - user_ticks) / all_ticks : 0;
	*out = (struct usp_cpu_time){ .all = all, .kernel = all * kernel_share };
	return true;
}

/* The times in a line of /proc/PID/stat. */
static bool parse_stat(const char *line, struct usp_cpu_time *own, struct usp_cpu_time *children)
{
	const char *after_name = strrchr(line, ')');
	uint64_t user, kernel, children_user, children_kernel;
	if (!after_name ||
	    sscanf(after_name,
		   ") %*c %*d %*d %*d %*d %*d %*u %*u %*u %*u %*u %" SCNu64 " %" SCNu64 " %" SCNu64 " %" SCNu64, &user,
		   &kernel, &children_user, &children_kernel) != 4)
		return false;
	uint64_t tick = USP_NS_PER_S / sysconf(_SC_CLK_TCK);
	*own = (struct usp_cpu_time){ (user + kernel) * tick, kernel * tick };
	*children = (struct usp_cpu_time){ (children_user + children_kernel) * tick, children_kernel * tick };
	return true;
}

bool usp_cpu_time_of_thread(int32_t tid, struct usp_cpu_time *out)
{
	char line[USP_LINE_SIZE];
	struct usp_cpu_time children;
	if (!usp_read_line(line, "/proc/%d/task/%d/stat", tid, tid) || !parse_stat(line, out, &children))
		return false;
	if (usp_read_line(line, "/proc/%d/task/%d/schedstat", tid, tid))
		out->all = strtoull(line, NULL, 10);
	return true;
}

bool usp_cpu_time_of_family(int32_t pid, struct usp_cpu_time *out)
{
	char line[USP_LINE_SIZE];
	struct usp_cpu_time own, children;
	if (!usp_read_line(line, "/proc/%d/stat", pid) || !parse_stat(line, &own, &children))
		return false;
	usp_cpu_time_of_process(pid, &own); // It is finer.
	*out = (struct usp_cpu_time){ own.all + children.all, own.kernel + children.kernel };
	return true;
}

static uint64_t nanoseconds(struct timeval time)
{
	return time.tv_sec * USP_NS_PER_S + time.tv_usec * INT64_C(1000);
}

struct usp_cpu_time usp_cpu_time_of_usage(const struct rusage *usage)
{
	uint64_t kernel = nanoseconds(usage->ru_stime);
	return (struct usp_cpu_time){ .all = nanoseconds(usage->ru_utime) + kernel, .kernel = kernel };
}

struct usp_cpu_time usp_cpu_time_since(struct usp_cpu_time earlier, struct usp_cpu_time later)
{
	uint64_t all = later.all - USP_MIN(earlier.all, later.all);
	uint64_t kernel = later.kernel - USP_MIN(earlier.kernel, later.kernel);
	return (struct usp_cpu_time){ all, USP_MIN(kernel, all) };
}
