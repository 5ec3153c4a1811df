/* A preloaded library that plays a hybrid CPU. CPU 0 has the PMU of type 80, and all others that of type 81. Each
 * counts nanoseconds, on its own CPUs only. Without OLD_ARM, a generic event that names no PMU is the first one's, as
 * on Intel's CPUs; with it, no PMU can be named, as on Arm before Linux 6.6. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>

enum {
	LITTLE = 80,
	BIG = 81,
};

/* The type of the PMU that takes the event, or 0. */
static unsigned pmu_for(const struct perf_event_attr *attr, int cpu)
{
	if (attr->type != PERF_TYPE_HARDWARE)
		return attr->config == attr->type || attr->config == 0x1a ? attr->type
									  : 0; // Each has a code of its own.
	unsigned named = attr->config >> 32;
	if (getenv("OLD_ARM"))
		return named ? 0 : LITTLE + (cpu > 0);
	return named ?: LITTLE;
}

long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall"), words[6];
	va_list list;
	va_start(list, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	struct perf_event_attr *attr = (void *)words[0];
	if (number != SYS_perf_event_open || (attr->type != PERF_TYPE_HARDWARE && attr->type < LITTLE))
		return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);

	int cpu = words[2];
	unsigned pmu = pmu_for(attr, cpu);
	if (cpu < 0)
		cpu = pmu == BIG; // It would count only while the thread is on one of its CPUs.
	if (pmu != (cpu ? BIG : LITTLE)) {
		errno = ENOENT;
		return -1;
	}
	struct perf_event_attr clock = *attr;
	clock.type = PERF_TYPE_SOFTWARE;
	clock.config = PERF_COUNT_SW_TASK_CLOCK;
	return real(number, &clock, words[1], (long)cpu, words[3], words[4]);
}
