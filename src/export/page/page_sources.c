/* The source lines that the page quotes. A page gets passed around, so it holds no more of a file than it shows. */
#include <inttypes.h>

#include "export/page/page.h"
#include "export/source_text.h"

enum {
	CONTEXT_LINES = 3,
	LONGEST_LINE = 240
};

struct place {
	uint32_t file, line;
	struct usp_module *module;
};

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;
	return USP_COMPARE(a->file, b->file) ?: USP_COMPARE(a->line, b->line);
}

static void quote_line(json_object *lines, uint64_t number, const char *text, size_t length)
{
	size_t kept = USP_MIN(length, LONGEST_LINE);
	while (kept && kept < length && (text[kept] & 0xc0) == 0x80) // The middle of a UTF-8 character.
		kept--;
	char key[sizeof("18446744073709551615")];
	snprintf(key, sizeof(key), "%" PRIu64, number);
	usp_json_set(lines, key, usp_json_text_sized(text, kept));
}

/* `hits` are in order. */
static json_object *quote_lines(struct usp_source_text *source, const struct place *hits, size_t count)
{
	json_object *lines = json_object_new_object();
	uint64_t number = 1;
	for (size_t i = 0; i < count; i++) {
		uint64_t hit = hits[i].line;
		for (number = USP_MAX(number + CONTEXT_LINES, hit) - CONTEXT_LINES; number <= hit + CONTEXT_LINES;
		     number++) {
			size_t length;
			const char *text = usp_source_text_line(source, number, &length);
			if (text)
				quote_line(lines, number, text, length);
		}
	}
	return lines;
}

/* One file may have been compiled into several modules, at different times. */
static void warn_if_newer(const struct usp_page *page, const char *path, const struct place *hits, size_t count,
			  json_object *source)
{
	for (size_t i = 0; i < count; i++) {
		struct usp_module *module = hits[i].module;
		if ((i && module == hits[i - 1].module) || !usp_source_is_newer(path, module))
			continue;
		USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
		usp_buffer_printf(&text, "This file " USP_NEWER_SOURCE_WARNING ".", module->name);
		usp_json_set(source, "warning", usp_json_buffer(&text));
		usp_notice(&page->job->notices, "warning: %s " USP_NEWER_SOURCE_WARNING, path, module->name);
		return;
	}
}

json_object *usp_page_sources(const struct usp_page *page)
{
	USP_AUTO_VEC USP_VEC(struct place) places = { 0 };
	const struct usp_frame_table *table = &page->activity.profile->table;
	USP_FOR_EACH(frame, &table->frames) {
		if (!frame->file)
			continue;
		struct place place = { usp_interner_find(&page->files, frame->file, strlen(frame->file)), frame->line,
				       table->functions.items[frame->function].module };
		if (!usp_vec_push(&places, place))
			return NULL;
	}
	usp_vec_sort(&places, compare_places);
	USP_AUTO_DEINIT(usp_source_text) struct usp_source_text text = { 0 };
	USP_AUTO_JSON json_object *sources = json_object_new_array();
	for (size_t start = 0, end = 0; start < places.count; start = end) {
		uint32_t file = places.items[start].file;
		while (end < places.count && places.items[end].file == file)
			end++;
		const char *path = page->files.keys.items[file].data;
		if (page->job->source && !usp_source_text_read(&text, path))
			return NULL;
		json_object *source = json_object_new_object();
		usp_json_set(source, "path", usp_json_text(path));
		usp_json_set(source, "lines", quote_lines(&text, places.items + start, end - start));
		if (text.bytes.count) {
			const struct usp_notices *listener = &page->job->on_source_read;
			if (listener->handler)
				listener->handler(listener->context, path);
			warn_if_newer(page, path, places.items + start, end - start, source);
		}
		usp_json_push(sources, source);
	}
	return USP_MOVE(sources);
}
