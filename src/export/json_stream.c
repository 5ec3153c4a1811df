#include "export/json_stream.h"

#include "event/format.h"

void usp_json_put(struct usp_buffer *out, const char *before, json_object *value)
{
	const char *text = value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
	out->failed |= !text;
	usp_buffer_text(out, before);
	usp_buffer_text(out, text ? text : "");
	json_object_put(value);
}

void usp_json_put_text(struct usp_buffer *out, const char *before, const char *text)
{
	usp_json_put(out, before, usp_json_text(text));
}

void usp_json_put_number(struct usp_buffer *out, const char *before, uint64_t value)
{
	usp_buffer_text(out, before);
	char *room = usp_buffer_reserve(out, USP_LONGEST_NUMBER);
	if (room)
		out->count += usp_format_decimal(room, value) - room;
}

void usp_json_put_time(struct usp_buffer *out, const char *before, int64_t time, int decimals)
{
	uint64_t size = time < 0 ? -(uint64_t)time : (uint64_t)time, unit = decimals == 3 ? 1000 : 1000000;
	usp_buffer_text(out, before);
	usp_json_put_number(out, time < 0 ? "-" : "", size / unit);
	char digits[9];
	usp_format_nine_digits(digits, size % unit);
	usp_buffer_char(out, '.');
	usp_buffer_append(out, digits + sizeof(digits) - decimals, decimals);
}
