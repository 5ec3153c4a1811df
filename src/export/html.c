/* The viewer as one file: its markup, style and modules, and the profile as gzip in base64. No text of the input but
 * the title stands in the page itself, so none can be taken for markup. */
#include "export/assets.h"
#include "export/gzip.h"
#include "export/page.h"
#include "export/words.h"
#include "profile/graft.h"

enum {
	MOST_EVENTS = 10000000 // With more, a page takes gigabytes, and half a minute to open.
};

/* As KINDS in viewer/src/data.js. */
enum kind {
	KIND_NATIVE,
	KIND_KERNEL,
	KIND_JIT,
	KIND_INLINED,
	KIND_UNNAMED,
	KIND_LABEL
};

static void usp_page_deinit(struct usp_page *page)
{
	usp_activity_deinit(&page->activity);
	usp_tree_deinit(&page->stacks);
	usp_interner_deinit(&page->labels);
	usp_interner_deinit(&page->files);
}

static uint32_t label_child(struct usp_page *page, uint32_t parent, const char *text)
{
	uint32_t label = usp_intern(&page->labels, text, strlen(text));
	if (label == USP_NO_ID)
		return USP_NO_ID;
	return usp_tree_child(&page->stacks, parent, page->activity.profile->table.frames.count + label);
}

/* Gives the page's node for each bucket. NULL when out of memory. */
static uint32_t *place_buckets(struct usp_page *page)
{
	const struct usp_profile *profile = page->activity.profile;
	USP_AUTO_DEINIT(usp_graft) struct usp_graft graft = { .profile = profile };
	USP_AUTO_FREE uint32_t *nodes = calloc(profile->buckets.count + 1, sizeof(*nodes));
	for (size_t i = 0; nodes && i < profile->buckets.count; i++) {
		const struct usp_bucket *bucket = &profile->buckets.items[i];
		const struct usp_context *context = &profile->contexts.items[bucket->context];
		uint32_t top = label_child(page, USP_ROOT, usp_context_comm(context));
		if (usp_context_truncated(context))
			top = label_child(page, top, USP_TRUNCATED_NAME);
		nodes[i] = bucket->stack == USP_ROOT ? label_child(page, top, context->type->name)
						     : usp_graft_stack(&graft, &page->stacks, top, bucket->stack);
		if (nodes[i] == USP_NO_ID)
			return NULL;
	}
	return USP_MOVE(nodes);
}

static void put_number(struct usp_buffer *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		usp_buffer_char(out, (char)(value | 0x80));
	usp_buffer_char(out, (char)value);
}

/* Writes a column: its name, its length, and `value` for each index `i`. */
#define PUT_COLUMN(out, name, length, value)                \
	do {                                                \
		usp_buffer_append(out, name, sizeof(name)); \
		put_number(out, length);                    \
		for (size_t i = 0; i < (length); i++)       \
			put_number(out, value);             \
	} while (0)

/* The step from *clock, which moves there. A time that runs backwards stands still. */
static uint64_t advance(int64_t *clock, int64_t time)
{
	uint64_t step = time > *clock ? (uint64_t)time - *clock : 0;
	*clock = USP_MAX(*clock, time);
	return step;
}

static enum kind kind_of(const struct usp_function *function)
{
	return function->kernel									 ? KIND_KERNEL
	       : !function->named								 ? KIND_UNNAMED
	       : function->inlined								 ? KIND_INLINED
	       : function->jit || (function->module && function->module->kind == USP_MODULE_DEX) ? KIND_JIT
												 : KIND_NATIVE;
}

/* 0 stands for no file. */
static uint32_t file_number(struct usp_page *page, const char *path, struct usp_buffer *out)
{
	uint32_t file = path ? usp_intern(&page->files, path, strlen(path)) : USP_NO_ID;
	out->failed |= path && file == USP_NO_ID;
	return file + 1;
}

static void put_code(struct usp_page *page, struct usp_buffer *out)
{
	const struct usp_frame_table *table = &page->activity.profile->table;
	const struct usp_function *functions = table->functions.items;
	const struct usp_profile_frame *frames = table->frames.items;
	const struct usp_node *nodes = page->stacks.nodes.items;
	size_t labels = page->labels.keys.count, function_count = table->functions.count,
	       frame_count = table->frames.count;
	PUT_COLUMN(out, "functionKind", function_count + labels,
		   i < function_count ? kind_of(&functions[i]) : KIND_LABEL);
	PUT_COLUMN(out, "functionModule", function_count, functions[i].module ? functions[i].module->index + 1 : 0);
	PUT_COLUMN(out, "frameFunction", frame_count + labels,
		   i < frame_count ? frames[i].function : function_count + i - frame_count);
	PUT_COLUMN(out, "frameFile", frame_count, file_number(page, frames[i].file, out));
	PUT_COLUMN(out, "frameLine", frame_count, frames[i].line);
	PUT_COLUMN(out, "nodeStepBack", USP_MAX(page->stacks.nodes.count, 1), i ? i - nodes[i].parent : 0);
	PUT_COLUMN(out, "nodeFrame", USP_MAX(page->stacks.nodes.count, 1), i ? nodes[i].label : 0);
}

static void put_samples(const struct usp_activity *activity, const uint32_t *bucket_nodes, struct usp_buffer *out)
{
	const struct usp_profile *profile = activity->profile;
	const struct usp_timed_sample *samples = profile->samples.items;
	const struct usp_bucket *buckets = profile->buckets.items;
	size_t count = profile->samples.count;
	int64_t clock = profile->first_time;
	PUT_COLUMN(out, "sampleStep", count, advance(&clock, samples[i].time));
	PUT_COLUMN(out, "sampleWeight", count, samples[i].weight);
	PUT_COLUMN(out, "sampleNode", count, bucket_nodes[samples[i].bucket]);
	PUT_COLUMN(out, "sampleThread", count, activity->context_threads[buckets[samples[i].bucket].context]);
	PUT_COLUMN(out, "sampleType", count, profile->contexts.items[buckets[samples[i].bucket].context].type->name_id);
}

static void put_events_and_spans(const struct usp_activity *activity, struct usp_buffer *out)
{
	const struct usp_activity_event *events = activity->events.items;
	int64_t clock = activity->profile->first_time;
	PUT_COLUMN(out, "eventStep", activity->events.count, advance(&clock, events[i].time));
	PUT_COLUMN(out, "eventThread", activity->events.count, events[i].thread);
	PUT_COLUMN(out, "eventLayout", activity->events.count, events[i].type->id);
	PUT_COLUMN(out, "eventTextSize", activity->events.count, events[i].fields_size);

	const struct usp_activity_span *spans = activity->spans.items;
	clock = activity->profile->first_time;
	PUT_COLUMN(out, "spanStep", activity->spans.count, advance(&clock, spans[i].begin));
	PUT_COLUMN(out, "spanDuration", activity->spans.count, advance(&(int64_t){ spans[i].begin }, spans[i].end));
	PUT_COLUMN(out, "spanThread", activity->spans.count, spans[i].thread);
	PUT_COLUMN(out, "spanName", activity->spans.count, spans[i].name);
}

static enum usp_status pack(struct usp_page *page, struct usp_buffer *out, struct usp_error *err)
{
	USP_AUTO_FREE uint32_t *bucket_nodes = place_buckets(page);
	if (!bucket_nodes)
		return usp_fail_nomem(err);
	put_code(page, out);
	put_samples(&page->activity, bucket_nodes, out);
	put_events_and_spans(&page->activity, out);
	usp_buffer_char(out, '\0');
	USP_AUTO_JSON json_object *description = out->failed ? NULL : usp_page_describe(page);
	const char *text = description ? json_object_to_json_string_ext(description, JSON_C_TO_STRING_PLAIN) : NULL;
	if (!text)
		return usp_fail_nomem(err);
	usp_buffer_append(out, text, strlen(text) + 1);
	usp_buffer_append(out, page->activity.field_text.items, page->activity.field_text.count);
	return usp_buffer_gzip(out, err);
}

static void put_base64(struct usp_buffer *out, const char *data, size_t size)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t i = 0; i < size; i += 3) {
		size_t taken = USP_MIN(size - i, 3);
		uint32_t group = 0;
		for (size_t byte = 0; byte < taken; byte++)
			group |= (uint32_t)(uint8_t)data[i + byte] << (16 - 8 * byte);
		for (size_t digit = 0; digit < 4; digit++)
			usp_buffer_char(out, digit <= taken ? digits[group >> (18 - 6 * digit) & 63] : '=');
	}
}

/* The modules import each other as "#NAME", which viewer/package.json resolves for the checkers, and this for a page.
 */
static void put_modules(struct usp_buffer *out)
{
	const char *separator = "<script type=\"importmap\">{\"imports\":{\n";
	for (const struct usp_asset *asset = usp_assets; asset->name; asset++) {
		if (!usp_ends_with(asset->name, ".js") || usp_starts_with(asset->name, "svg-"))
			continue;
		usp_buffer_printf(out, "%s\"#%s\":\"data:text/javascript;base64,", separator, asset->name);
		put_base64(out, asset->text, strlen(asset->text));
		separator = "\",\n";
	}
	usp_buffer_text(out, "\"}}</script>\n<script type=\"module\">import \"#main.js\";</script>\n");
}

void usp_page_head(struct usp_buffer *out, const char *title)
{
	usp_buffer_text(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
			     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
			     "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
			     "style-src 'unsafe-inline'; script-src 'unsafe-inline' data:\">\n<title>");
	usp_words_xml(out, title);
	usp_buffer_printf(out, " – unspool</title>\n<style>\n%s</style>\n", usp_asset("theme.css"));
}

struct tally {
	const struct usp_profile_options *inner;
	uint64_t events;
};

static enum usp_status count_event(void *context, const struct usp_event *event, struct usp_error *err)
{
	struct tally *tally = context;
	if (++tally->events > MOST_EVENTS)
		return usp_fail(err, USP_E_UNSUPPORTED,
				"a page holds at most %d million events: --time or --event picks fewer",
				MOST_EVENTS / 1000000);
	return tally->inner->observe ? tally->inner->observe(tally->inner->context, event, err) : USP_OK;
}

enum usp_status usp_export_html(struct usp_export *job, struct usp_error *err)
{
	struct tally tally = { .inner = &job->profile };
	struct usp_activity_options options = { job->profile, .events = true, .spans = true };
	options.profile.detail = USP_DETAIL_LINE;
	options.profile.all_events = true;
	options.profile.observe = count_event;
	options.profile.context = &tally;
	USP_AUTO_DEINIT(usp_page) struct usp_page page = { .job = job };
	USP_TRY(usp_export_activity(job, options, &page.activity, err));
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer data = { 0 };
	USP_TRY(pack(&page, &data, err));

	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer out = { 0 };
	usp_page_head(&out, job->title);
	usp_buffer_printf(&out, "<style>\n%s</style>\n%s", usp_asset("viewer.css"), usp_asset("viewer.html"));
	usp_buffer_text(&out, "<script id=\"data\" type=\"application/gzip\">");
	put_base64(&out, data.items, data.count);
	usp_buffer_text(&out, "</script>\n");
	put_modules(&out);
	usp_buffer_text(&out, "</html>\n");
	return usp_buffer_flush(&out, job->file, err);
}
