#include "export/json.h"

#include <inttypes.h>

#include "base/text.h"

json_object *usp_json_text_sized(const char *text, size_t size)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer clean = { 0 };
	usp_text_utf8(&clean, text, size);
	const char *string = usp_buffer_string(&clean);
	return clean.failed ? NULL : json_object_new_string_len(string, clean.count);
}

json_object *usp_json_text(const char *text)
{
	return text ? usp_json_text_sized(text, strlen(text)) : NULL;
}

json_object *usp_json_hex(uint64_t value)
{
	char text[19];
	snprintf(text, sizeof(text), "0x%" PRIx64, value);
	return json_object_new_string(text);
}

void usp_json_set(json_object *object, const char *key, json_object *value)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer clean = { 0 };
	usp_text_utf8(&clean, key, strlen(key));
	if (!object || json_object_object_add(object, usp_buffer_string(&clean), value) != 0)
		json_object_put(value);
}

void usp_json_push(json_object *array, json_object *value)
{
	if (!array || json_object_array_add(array, value) != 0)
		json_object_put(value);
}

enum usp_status usp_json_write(json_object *value, bool indent, FILE *file, struct usp_error *err)
{
	int flags = JSON_C_TO_STRING_NOSLASHESCAPE | (indent ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0);
	const char *text = value ? json_object_to_json_string_ext(value, flags) : NULL;
	if (!text)
		return usp_fail_nomem(err);
	if (fputs(text, file) == EOF || putc('\n', file) == EOF)
		return usp_fail_errno(err, "cannot write the output");
	return USP_OK;
}
