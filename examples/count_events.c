/* Counts the events of each type in any recordings and traces.
 *
 *	cc count_events.c $(pkg-config --cflags --libs unspool) -o count_events
 *	./count_events perf.data */
#include <err.h>
#include <stdio.h>

#include <unspool/trace.h>

enum {
	MOST_TYPES = 65536
};

int main(int argc, char **argv)
{
	struct usp_trace *trace;
	struct usp_error error;
	if (usp_trace_open((const char *const *)argv + 1, argc - 1, NULL, &trace, &error) != USP_OK)
		errx(1, "%s", error.message);

	static unsigned long counts[MOST_TYPES];
	const struct usp_event *event;
	enum usp_status status;
	while ((status = usp_trace_next(trace, &event, &error)) == USP_OK && event) {
		size_t id = usp_event_type_id(usp_event_type_of(event));
		if (id >= MOST_TYPES)
			errx(1, "too many event types");
		counts[id]++;
	}
	if (status != USP_OK)
		errx(1, "%s", error.message);

	for (size_t id = 0; id < MOST_TYPES; id++)
		if (counts[id])
			printf("%lu %s\n", counts[id], usp_event_type_name(usp_trace_event_type(trace, id)));
	usp_trace_destroy(trace);
	return 0;
}
