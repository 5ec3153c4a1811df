#include "trace/durations.h"

/* A group's keys are encoded one after the other: a byte that tells whether it has the value, its text, and a NUL. */
enum {
	ABSENT = '-',
	PRESENT = '+'
};

void usp_durations_deinit(struct usp_durations *durations)
{
	USP_FOR_EACH(key, &durations->keys)
		usp_selector_destroy(key->selector);
	USP_FOR_EACH(row, &durations->rows)
		usp_map_deinit(&row->histogram);
	usp_vec_deinit(&durations->keys);
	usp_vec_deinit(&durations->rows);
	usp_spans_destroy(durations->spans);
	usp_interner_deinit(&durations->beginnings);
	usp_interner_deinit(&durations->groups);
	usp_buffer_deinit(&durations->scratch);
	usp_arena_deinit(&durations->arena);
}

enum usp_status usp_durations_init(struct usp_durations *durations, const struct usp_trace *trace,
				   const struct usp_spans_options *options, const char *sort, struct usp_error *err)
{
	USP_TRY(usp_spans_create(usp_trace_catalog(trace), options, &durations->spans, err));
	char *rest = usp_arena_strdup(&durations->arena, sort ?: "span");
	if (!rest)
		return usp_fail_nomem(err);
	for (const char *name; (name = strsep(&rest, ","));) {
		struct usp_duration_key key = { .name = name += strspn(name, " ") };
		if (!usp_vec_reserve(&durations->keys, 1))
			return usp_fail_nomem(err);
		if (strcmp(name, "span") != 0 && strcmp(name, "event") != 0 && strcmp(name, "name") != 0)
			USP_TRY(usp_selector_create(usp_trace_catalog(trace), name, &key.selector, err));
		durations->keys.items[durations->keys.count++] = key;
	}
	return USP_OK;
}

/* Takes each key from `known`, the encoded keys of the beginning, or else from the event. Either may be NULL. */
static uint32_t intern_keys(struct usp_durations *durations, struct usp_interner *interner,
			    const struct usp_paired_span *span, const char *known, const struct usp_event *event)
{
	struct usp_buffer *out = &durations->scratch;
	out->count = 0;
	USP_FOR_EACH(key, &durations->keys) {
		struct usp_datum datum;
		if (known && *known == PRESENT) {
			usp_buffer_text(out, known);
		} else if (!key->selector) {
			usp_buffer_char(out, PRESENT);
			usp_buffer_text(out, span->name);
		} else if (event && usp_selector_read(key->selector, event, &datum)) {
			usp_buffer_char(out, PRESENT);
			usp_datum_text(&datum, out);
		} else {
			usp_buffer_char(out, ABSENT);
		}
		usp_buffer_char(out, '\0');
		known = known ? known + strlen(known) + 1 : NULL;
	}
	return out->failed ? USP_NO_ID : usp_intern(interner, out->items, out->count);
}

static struct usp_duration_row *find_row(struct usp_durations *durations, const struct usp_paired_span *span,
					 const struct usp_event *end)
{
	const char *known = durations->beginnings.keys.items[span->note].data;
	uint32_t id = intern_keys(durations, &durations->groups, span, known, end);
	if (id < durations->rows.count)
		return &durations->rows.items[id];
	const char **keys = usp_arena_alloc(&durations->arena, durations->keys.count, sizeof(*keys));
	if (id == USP_NO_ID || !keys || !usp_vec_push(&durations->rows, (struct usp_duration_row){ .keys = keys }))
		return NULL;
	const char *encoded = durations->groups.keys.items[id].data;
	for (size_t i = 0; i < durations->keys.count; i++, encoded += strlen(encoded) + 1)
		keys[i] = *encoded == PRESENT ? encoded + 1 : NULL;
	return &durations->rows.items[id];
}

static bool add_change(struct usp_durations *durations, const struct usp_span_change *change,
		       const struct usp_event *event)
{
	if (change->ended) {
		struct usp_duration_row *row = find_row(durations, change->ended, event);
		uint64_t length = (uint64_t)change->ended->end - (uint64_t)change->ended->begin;
		if (!row || !usp_map_set(&row->histogram, length, usp_map_get(&row->histogram, length) + 1))
			return false;
		row->count++;
		row->total += length;
		row->max = USP_MAX(row->max, length);
	}
	if (change->begun)
		change->begun->note = intern_keys(durations, &durations->beginnings, change->begun, NULL, event);
	return !change->begun || change->begun->note != USP_NO_ID;
}

static enum usp_status add_dropped(void *context, const struct usp_event *event, struct usp_error *err)
{
	struct usp_durations *durations = context;
	struct usp_span_change change;
	USP_TRY(usp_spans_feed_dropped(durations->spans, event, &change, err));
	return add_change(durations, &change, event) ? USP_OK : usp_fail_nomem(err);
}

static enum usp_status add_events(struct usp_durations *durations, struct usp_trace *trace, struct usp_error *err)
{
	for (;;) {
		const struct usp_event *event;
		USP_TRY(usp_trace_next(trace, &event, err));
		if (!event)
			return USP_OK;
		durations->events++;
		struct usp_span_change change;
		USP_TRY(usp_spans_feed(durations->spans, event, &change, err));
		if (!add_change(durations, &change, event))
			return usp_fail_nomem(err);
	}
}

static int compare_lengths(const void *a, const void *b)
{
	return USP_COMPARE(((const struct usp_map_entry *)a)->key, ((const struct usp_map_entry *)b)->key);
}

static uint64_t percentile(const struct usp_map_entry *sorted, uint64_t count, unsigned percent)
{
	for (uint64_t rank = (count * percent + 99) / 100; rank > sorted->value; sorted++)
		rank -= sorted->value;
	return sorted->key;
}

/* Uses up the histogram. */
static void summarize(struct usp_duration_row *row)
{
	size_t count;
	USP_AUTO_FREE struct usp_map_entry *entries = usp_map_take_entries(&row->histogram, &count);
	if (count && row->count) {
		qsort(entries, count, sizeof(*entries), compare_lengths);
		row->mean = row->total / row->count;
		row->median = percentile(entries, row->count, 50);
		row->p99 = percentile(entries, row->count, 99);
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct usp_duration_row *a = left, *b = right;
	if (a->total != b->total)
		return USP_COMPARE(b->total, a->total);
	return strcmp(a->keys[0] ? a->keys[0] : "", b->keys[0] ? b->keys[0] : "");
}

enum usp_status usp_durations_gather(struct usp_durations *durations, struct usp_trace *trace, struct usp_error *err)
{
	usp_trace_show_dropped(trace, add_dropped, durations);
	enum usp_status status = add_events(durations, trace, err);
	usp_trace_show_dropped(trace, NULL, NULL);
	if (status == USP_E_NOMEM)
		return status;
	durations->counts = usp_spans_count(durations->spans);
	durations->lost = usp_trace_lost(trace);
	durations->lost_packets = usp_trace_lost_packets(trace);
	size_t position = 0;
	for (const struct usp_paired_span *span; (span = usp_spans_next_unfinished(durations->spans, &position));) {
		struct usp_duration_row *row = find_row(durations, span, NULL);
		if (!row)
			return usp_fail_nomem(err);
		row->unfinished++;
	}
	USP_FOR_EACH(row, &durations->rows)
		summarize(row);
	usp_vec_sort(&durations->rows, compare_rows);
	return status;
}
