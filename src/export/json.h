/* The habits of our JSON outputs, over json-c. A NULL value, from a lack of memory, is written as null. */
#pragma once

#include <json.h>

#include "base/buffer.h"

static inline void usp_json_release(json_object **slot)
{
	json_object_put(*slot);
}
#define USP_AUTO_JSON __attribute__((cleanup(usp_json_release)))

/** An input's text: bytes that are not UTF-8 become \xNN. */
json_object *usp_json_text(const char *text);
json_object *usp_json_text_sized(const char *text, size_t size);
/** An address or offset: "0x1f40". */
json_object *usp_json_hex(uint64_t value);

/* Each takes over `value`. `key` is copied. */
void usp_json_set(json_object *object, const char *key, json_object *value);
void usp_json_push(json_object *array, json_object *value);

/** Writes the value and a newline. */
enum usp_status usp_json_write(json_object *value, bool indent, FILE *file, struct usp_error *err);
