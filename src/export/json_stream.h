/* JSON that is too large to build as a tree of objects first. Each function appends to `out`. */
#pragma once

#include "export/json.h"

/** `before`, and then a value, which it takes over. */
void usp_json_put(struct usp_buffer *out, const char *before, json_object *value);
/** `before`, and then an input's text in quotes. */
void usp_json_put_text(struct usp_buffer *out, const char *before, const char *text);
/** `before`, and then the number. */
void usp_json_put_number(struct usp_buffer *out, const char *before, uint64_t value);
/** `before`, and then nanoseconds as microseconds if `decimals` is 3, or as milliseconds if it is 6. Exact. */
void usp_json_put_time(struct usp_buffer *out, const char *before, int64_t time, int decimals);
