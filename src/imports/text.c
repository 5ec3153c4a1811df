#include "imports/text.h"

#include <iconv.h>
#include <strings.h>

static bool has_mark(const struct usp_buffer *text, const char *mark)
{
	return text->count >= strlen(mark) && memcmp(text->items, mark, strlen(mark)) == 0;
}

static enum usp_status convert_utf16(struct usp_buffer *text, bool partial, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer converted = { 0 };
	size_t left = text->count, room = text->count / 2 * 3;
	char *from = text->items, *to = usp_buffer_reserve(&converted, room);
	if (!to)
		return usp_fail_nomem(err);
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return usp_fail_errno(err, "cannot convert from UTF-16");
	bool whole = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
	iconv_close(converter);
	if (!whole && !partial)
		return usp_fail(err, USP_E_CORRUPT, "byte %zu: not UTF-16, though it starts so", text->count - left);
	converted.count = to - converted.items;
	struct usp_buffer original = *text;
	*text = converted;
	converted = original;
	return USP_OK;
}

enum usp_status usp_import_decode(struct usp_buffer *text, bool partial, struct usp_error *err)
{
	static const char utf8_mark[] = "\xef\xbb\xbf";
	if (has_mark(text, "\xff\xfe") || has_mark(text, "\xfe\xff")) {
		USP_TRY(convert_utf16(text, partial, err));
	} else if (has_mark(text, utf8_mark)) {
		text->count -= strlen(utf8_mark);
		memmove(text->items, text->items + strlen(utf8_mark), text->count);
	}
	usp_buffer_string(text);
	return text->failed ? usp_fail_nomem(err) : USP_OK;
}

const char *usp_import_probe_text(const uint8_t *start, size_t size, struct usp_buffer *room)
{
	usp_buffer_append(room, start, size);
	if (usp_import_decode(room, true, NULL) != USP_OK || memchr(room->items, 0, room->count))
		return NULL;
	return room->items;
}

uint64_t usp_nanoseconds_in(const char *unit)
{
	static const struct {
		const char *names[3];
		uint64_t nanoseconds;
	} units[] = {
		{ { "nanoseconds", "nanosecond", "ns" }, 1 },
		{ { "microseconds", "microsecond", "us" }, 1000 },
		{ { "milliseconds", "millisecond", "ms" }, 1000000 },
		{ { "seconds", "second", "s" }, USP_NS_PER_S },
	};
	for (size_t i = 0; i < USP_COUNT(units); i++)
		for (size_t name = 0; name < USP_COUNT(units[i].names); name++)
			if (strcasecmp(unit, units[i].names[name]) == 0)
				return units[i].nanoseconds;
	return 0;
}
