#include "export/json_stream.h"

#include "event/format.h"

void usp_json_put(struct usp_buffer *out, const char *before, json_object *value)
{
	const char *text = usp_json_serialise(value, JSON_C_TO_STRING_PLAIN);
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

void usp_json_put_time(struct usp_buffer *out, const char *before, int64_t time, enum usp_json_time_unit unit)
{
	uint64_t size = time < 0 ? -(uint64_t)time : (uint64_t)time;
	uint64_t ns_per_unit = unit == USP_MICROSECONDS ? 1000 : 1000000;
	size_t decimals = unit;
	usp_buffer_text(out, before);
	usp_json_put_number(out, time < 0 ? "-" : "", size / ns_per_unit);
	char digits[9];
	usp_format_nine_digits(digits, size % ns_per_unit);
	usp_buffer_char(out, '.');
	usp_buffer_append(out, digits + sizeof(digits) - decimals, decimals);
}
