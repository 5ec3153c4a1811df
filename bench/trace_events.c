/* Emits events with unspool's tracer, or with LTTng-UST if LTTNG is defined, for bench_trace.py and bench_tracer.py.
 *
 *	trace_events COUNT THREADS DEPTH
 *
 * The threads share the count, and emit from DEPTH recursive calls down, or for -1 from below 26 different functions.
 *Prints the nanoseconds that an event took a thread, and the kilobytes by which the process grew for each thread. */
#ifdef LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "trace_events.h"
#define EMIT lttng_ust_tracepoint
#else
#include <unspool/tracer.h>
USP_ENUM(status, int32_t, USP_VALUE("OK", 200), USP_RANGE("CLIENT_ERROR", 400, 499));
USP_EVENT(bench, request, "", USP_I64(id), USP_ENUM_FIELD(status, status), USP_STRING(path));
#define EMIT usp_emit
#endif

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long count_per_thread, depth;

static __attribute__((noinline)) void descend(long calls) // NOLINT(misc-no-recursion)
{
	static const char *const paths[] = { "/", "/index", "/api/users", "/static/site.css" };
	if (calls)
		descend(calls - 1);
	else
		for (long i = 0; i < count_per_thread; i++)
			EMIT(bench, request, i, i % 10 ? 200 : 404, paths[i % 4]);
	__asm__ volatile(""); // Keeps the frame.
}

#define CALLER(name, callee)                                   \
	static __attribute__((noinline)) void name(long calls) \
	{                                                      \
		callee(calls);                                 \
		__asm__ volatile("");                          \
	}
#define FIVE_CALLERS(name, callee) \
	CALLER(name##4, callee)    \
	CALLER(name##3, name##4) CALLER(name##2, name##3) CALLER(name##1, name##2) CALLER(name, name##1)

// clang-format off
FIVE_CALLERS(fifth, descend)
FIVE_CALLERS(fourth, fifth)
FIVE_CALLERS(third, fourth)
FIVE_CALLERS(second, third)
FIVE_CALLERS(first, second)
CALLER(chain, first)

static void *emit(void *unused)
// clang-format on
{
	if (depth < 0)
		chain(0);
	else
		descend(depth);
	return unused;
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static long resident_kb(void)
{
	char line[256];
	long size = 0;
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	while (file && fgets(line, sizeof(line), file))
		if (strncmp(line, "Rss:", 4) == 0)
			size = strtol(line + 4, NULL, 10);
	if (file)
		fclose(file);
	return size;
}

int main(int argc, char **argv)
{
	pthread_t threads[16];
	long thread_count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
	if (thread_count < 1 || thread_count > 16)
		return 2;
	count_per_thread = strtol(argv[1], NULL, 10) / thread_count;
	depth = strtol(argv[3], NULL, 10);
	long before = resident_kb();
	double start = now();
	for (long i = 0; i < thread_count; i++)
		if (pthread_create(&threads[i], NULL, emit, NULL) != 0)
			return 1;
	for (long i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	printf("%.2f %ld\n", (now() - start) / (double)count_per_thread, (resident_kb() - before) / thread_count);
	return 0;
}
