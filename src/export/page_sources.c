/* The source lines that the page quotes. A page gets passed around, so it holds no more of a file than it shows. */
#include <inttypes.h>

#include "export/page.h"
#include "export/source_text.h"

enum {
	CONTEXT_LINES = 3,
	LONGEST_LINE = 240
};

struct place {
	uint32_t file, line;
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

json_object *usp_page_sources(const struct usp_page *page)
{
	USP_AUTO_VEC USP_VEC(struct place) places = { 0 };
	USP_FOR_EACH(frame, &page->activity.profile->table.frames) {
		if (!frame->file)
			continue;
		struct place place = { usp_interner_find(&page->files, frame->file, strlen(frame->file)), frame->line };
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
		usp_json_push(sources, source);
	}
	return USP_MOVE(sources);
}
