/* JSON that is too large to build as a tree of objects first. Each function appends to `out`. */
#pragma once

#include "export/json.h"

/** `before`, and then a value, which it takes over. */
void usp_json_put(struct usp_buffer *out, const char *before, json_object *value);
/** `before`, and then an input's text in quotes. */
void usp_json_put_text(struct usp_buffer *out, const char *before, const char *text);
/** `before`, and then the number. */
void usp_json_put_number(struct usp_buffer *out, const char *before, uint64_t value);

/** Each is its number of decimals. */
enum usp_json_time_unit {
	USP_MICROSECONDS = 3,
	USP_MILLISECONDS = 6,
};

/** `before`, and then nanoseconds in that unit. Exact. */
void usp_json_put_time(struct usp_buffer *out, const char *before, int64_t time, enum usp_json_time_unit unit);
