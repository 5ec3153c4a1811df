/* Emits LTTng-UST events from two threads, for bench_trace.py: trace_events COUNT. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "trace_events.h"

#include <pthread.h>
#include <stdlib.h>

static long count_per_thread;

static void *emit(void *unused)
{
	static const char *const paths[] = { "/", "/index", "/api/users", "/static/site.css" };
	for (long i = 0; i < count_per_thread; i++)
		lttng_ust_tracepoint(bench, request, i, i % 10 ? 200 : 404, paths[i % 4]);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t other;
	count_per_thread = argc > 1 ? strtol(argv[1], NULL, 10) / 2 : 0;
	if (pthread_create(&other, NULL, emit, NULL) != 0)
		return 1;
	emit(NULL);
	return pthread_join(other, NULL);
}
