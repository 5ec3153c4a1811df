#include "export/json_stream.h"

#include "event/format.h"
#include "export/json.h"

void usp_json_put_text(struct usp_buffer *out, const char *before, const char *text)
{
	USP_AUTO_JSON json_object *string = usp_json_text(text);
	const char *quoted = string ? json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
	out->failed |= !quoted;
	usp_buffer_text(out, before);
	usp_buffer_text(out, quoted ? quoted : "");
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
