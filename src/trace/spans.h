/* Pairs the events that begin and end spans. Feed it events in time order. */
#pragma once

#include "event/catalog.h"

struct usp_span {
	const char *name; // Lives as long as the pairing, and equal names are one pointer.
	const struct usp_event_type *begin_type;
	int64_t begin, end;
	uint32_t has; // Which of the next three the beginning event had.
	int32_t pid, tid, cpu;
	const char *comm;
	uint64_t thread; // See usp_event_thread.
	uint32_t note;	 // The caller's, from the beginning to the end.
};

struct usp_spans_options {
	/* BEGIN..END, with globs; or a glob for the names of pairs: X_begin and X_end, or X_entry and X_exit, make the
	 * span X, and syscall_entry_X and syscall_exit_X the span syscall_X. */
	const char *span;
	const char *key;   // A field whose value pairs the ends. Without one, spans nest on each thread.
	const char *where; // Leaves out the spans that it is false for.
};

struct usp_spans;

/** USP_E_INVALID if the catalog has no such span, or for a mistake in the options, of which nothing is kept. */
enum usp_status usp_spans_create(const struct usp_catalog *catalog, const struct usp_spans_options *options,
				 struct usp_spans **out, struct usp_error *err);
void usp_spans_destroy(struct usp_spans *spans);
USP_DEFINE_AUTO(usp_spans)

/** Whether events of the type begin or end a span. */
bool usp_spans_use_type(struct usp_spans *spans, const struct usp_event_type *type);

/** What an event did. Each is NULL or valid until the next call. An end without a beginning does nothing. */
struct usp_span_change {
	const struct usp_span *ended;
	struct usp_span *begun; // Not yet tested by `where`.
};

enum usp_status usp_spans_feed(struct usp_spans *spans, const struct usp_event *event, struct usp_span_change *change,
			       struct usp_error *err);

/** After the last event: the next span that never ended, or NULL. Its `end` is INT64_MAX. `position` starts at 0. */
const struct usp_span *usp_spans_next_unfinished(struct usp_spans *spans, size_t *position);

/** Tells threads apart. Each CPU's idle task is a thread of its own, and so is a CPU whose thread is unknown. */
static inline uint64_t usp_event_thread(const struct usp_event *event)
{
	if ((event->has & USP_HAS_TID) && event->tid)
		return (uint32_t)event->tid;
	uint64_t cpu = event->has & USP_HAS_CPU ? (uint32_t)event->cpu : UINT32_MAX;
	return (uint64_t)(event->has & USP_HAS_TID ? 1 : 2) << 32 | cpu;
}
