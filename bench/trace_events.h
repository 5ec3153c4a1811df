/* The tracepoint of trace_events.c. LTTng reads this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "../bench/trace_events.h"

#if !defined(TRACE_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define TRACE_EVENTS_H

#include <lttng/tracepoint.h>

// clang-format off
LTTNG_UST_TRACEPOINT_ENUM(bench, status, LTTNG_UST_TP_ENUM_VALUES(
	lttng_ust_field_enum_value("OK", 200)
	lttng_ust_field_enum_range("CLIENT_ERROR", 400, 499)))

LTTNG_UST_TRACEPOINT_EVENT(bench, request, LTTNG_UST_TP_ARGS(long, id, int, status, const char *, path),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_integer(long, id, id)
		lttng_ust_field_enum(bench, status, int, status, status)
		lttng_ust_field_string(path, path)))
// clang-format on

#endif

#include <lttng/tracepoint-event.h>
