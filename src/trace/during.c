#include "trace/during.h"

void usp_during_deinit(struct usp_during *during)
{
	USP_FOR_EACH(thread, &during->threads)
		usp_vec_deinit(thread);
	usp_vec_deinit(&during->threads);
	usp_map_deinit(&during->by_thread);
}

/* Times arrive in the order of their ends. */
static bool add_time(struct usp_during *during, uint64_t thread, int64_t begin, int64_t end)
{
	size_t index = usp_map_get(&during->by_thread, thread);
	if (!index && (!usp_vec_push(&during->threads, (usp_intervals){ 0 }) ||
		       !usp_map_set(&during->by_thread, thread, index = during->threads.count)))
		return false;
	return usp_intervals_add(&during->threads.items[index - 1], (struct usp_interval){ begin, end });
}

/* The event that ends a keyed span counts too, though it may be on another thread. */
static bool add_ended(struct usp_during *during, const struct usp_span *span, const struct usp_event *end)
{
	return add_time(during, span->thread, span->begin, span->end) &&
	       add_time(during, usp_event_thread(end), span->end, span->end);
}

static bool holds_spans(const struct usp_input *input, struct usp_spans *spans)
{
	if (!input->registry)
		return true;
	USP_FOR_EACH(type, &input->registry->declared)
		if (usp_spans_use_type(spans, *type))
			return true;
	return false;
}

static enum usp_status gather(struct usp_during *during, struct usp_timeline *timeline, struct usp_spans *spans,
			      struct usp_error *err)
{
	bool threadless = false;
	USP_TRY(usp_timeline_seek(timeline, INT64_MIN, false, err));
	enum usp_status status;
	for (struct usp_event *event; (status = usp_timeline_next(timeline, &event, NULL)) == USP_OK && event;) {
		struct usp_span_change change;
		USP_TRY(usp_spans_feed(spans, event, &change, err));
		if (change.ended && !add_ended(during, change.ended, event))
			return usp_fail_nomem(err);
		threadless |= change.begun && !(event->has & USP_HAS_TID);
	}
	USP_TRY(usp_only_nomem(status, err));
	size_t position = 0;
	for (const struct usp_span *span; (span = usp_spans_next_unfinished(spans, &position));)
		if (!add_time(during, span->thread, span->begin, span->end))
			return usp_fail_nomem(err);
	if (threadless && timeline->inputs.count > 1)
		usp_notice(&timeline->options.notices,
			   "some spans begin with an event that names no thread, so no sample "
			   "falls within them (for LTTng: lttng add-context -u -t vtid)");
	return USP_OK;
}

enum usp_status usp_during_init(struct usp_during *during, struct usp_timeline *timeline,
				const struct usp_spans_options *options, struct usp_error *err)
{
	USP_AUTO(usp_spans) struct usp_spans *spans = NULL;
	USP_TRY(usp_spans_create(timeline->catalog, options, &spans, err));
	USP_FOR_EACH(input, &timeline->inputs)
		input->left_out = !holds_spans(input, spans);
	enum usp_status status = gather(during, timeline, spans, err);
	USP_FOR_EACH(input, &timeline->inputs)
		input->left_out = false;
	return status;
}

bool usp_during_contains(const struct usp_during *during, const struct usp_event *event)
{
	size_t index = usp_map_get(&during->by_thread, usp_event_thread(event));
	return index && (event->has & USP_HAS_TIME) &&
	       usp_intervals_contain(&during->threads.items[index - 1], event->time);
}
