/* The whole of what a trace can be asked, beyond <unspool/trace.h>. The loop is:
 *
 *	const struct usp_event *event;
 *	while ((status = usp_trace_next(trace, &event, err)) == USP_OK && event)
 */
#pragma once

#include <unspool/trace.h>

#include "event/source.h"

/** Each item may be several, with commas between them. */
struct usp_word_list {
	const char *const *items;
	size_t count;
};

/** As the user wrote them. All zero keeps every event. A mistake in one is USP_E_INVALID. */
struct usp_filter_options {
	struct usp_word_list events, pids, tids, comms, cpus;
	const char *time, *where, *during, *span_key;
};

struct usp_trace_config {
	struct usp_word_list paths;	  // These are never split.
	struct usp_source_options source; // With no registry. Without a symbolizer, the trace makes its own.
	struct usp_filter_options filter;
	bool strict; // An input that was cut short ends with USP_E_TRUNCATED, not with a notice.
};

/** Keeps nothing of the config but the symbolizer and the notices. */
enum usp_status usp_trace_create(const struct usp_trace_config *config, struct usp_trace **out, struct usp_error *err);
USP_DEFINE_AUTO(usp_trace)

const struct usp_catalog *usp_trace_catalog(const struct usp_trace *trace);
struct usp_symbolizer *usp_trace_symbolizer(const struct usp_trace *trace);
/** Whether the `events` filter lets a type through. */
bool usp_trace_keeps_type(const struct usp_trace *trace, const struct usp_event_type *type);

/** There is at least one source: a recording is one, and so is each CTF trace of a folder. */
size_t usp_trace_source_count(const struct usp_trace *trace);
const char *usp_trace_source_path(const struct usp_trace *trace, size_t index);
/** Valid until the next seek. */
const struct usp_source_facts *usp_trace_source_facts(const struct usp_trace *trace, size_t index);

/** Whole packets of a CTF stream, whose events usp_trace_lost cannot count. */
uint64_t usp_trace_lost_packets(const struct usp_trace *trace);

/** What gives Unix time when added to an event's time. False if that is unknown. */
bool usp_trace_wall_offset(const struct usp_trace *trace, int64_t *offset);
