/* The source lines that the page quotes. A page gets passed around, so it holds no more of a file than it shows. */
#include "base/file.h"
#include "export/page.h"

enum {
	CONTEXT_LINES = 3,
	LONGEST_LINE = 240,
	LARGEST_FILE = 64 << 20
};

static int compare_places(const void *a, const void *b)
{
	return USP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* `hits` are in order, and have the line in their low half. */
static json_object *quote_lines(const char *path, const uint64_t *hits, const uint64_t *hits_end)
{
	json_object *lines = json_object_new_object();
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer file = { 0 };
	if (usp_file_read(path, LARGEST_FILE, &file, NULL) != USP_OK)
		return lines;
	const char *line = usp_buffer_string(&file);
	line += usp_starts_with(line, "\xef\xbb\xbf") ? 3 : 0;
	for (uint64_t number = 1; *line; number++) {
		while (hits < hits_end && (*hits & UINT32_MAX) + CONTEXT_LINES < number)
			hits++;
		if (hits == hits_end)
			break;
		const char *end = strchrnul(line, '\n');
		if (number + CONTEXT_LINES >= (*hits & UINT32_MAX)) {
			char key[24];
			snprintf(key, sizeof(key), "%u", (unsigned)number);
			size_t length = end - line - (end > line && end[-1] == '\r');
			usp_json_set(lines, key, usp_json_text_sized(line, USP_MIN(length, LONGEST_LINE)));
		}
		line = end + (*end == '\n');
	}
	return lines;
}

json_object *usp_page_sources(const struct usp_page *page)
{
	USP_AUTO_VEC USP_VEC(uint64_t) places = { 0 };
	USP_FOR_EACH(frame, &page->activity.profile->table.frames) {
		uint64_t file = frame->file ? usp_interner_find(&page->files, frame->file, strlen(frame->file)) : 0;
		if (frame->file && !usp_vec_push(&places, file << 32 | frame->line))
			return NULL;
	}
	usp_vec_sort(&places, compare_places);
	json_object *sources = json_object_new_array();
	for (size_t start = 0, end = 0; start < places.count; start = end) {
		uint32_t file = places.items[start] >> 32;
		while (end < places.count && places.items[end] >> 32 == file)
			end++;
		const char *path = page->files.keys.items[file].data;
		json_object *source = json_object_new_object();
		usp_json_set(source, "path", usp_json_text(path));
		usp_json_set(source, "lines",
			     page->job->no_source ? json_object_new_object()
						  : quote_lines(path, places.items + start, places.items + end));
		usp_json_push(sources, source);
	}
	return sources;
}
