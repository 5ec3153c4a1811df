/* Values as text, in babeltrace2's notation. `print` spends its time here, so numbers do not go through printf. */
#pragma once

#include "base/buffer.h"
#include "event/field.h"

enum {
	USP_LONGEST_NUMBER = 72 // 64 binary digits and their prefix, with room to spare.
};

/* These write without a NUL, and return the end. */
char *usp_format_decimal(char *out, uint64_t value);
/** With leading zeros, for a value below 10^9. */
char *usp_format_nine_digits(char *out, uint32_t value);
/** In the type's base. */
char *usp_format_integer(char *out, const struct usp_type *type, uint64_t value);

/** Quoted, with C escapes. Control characters and bytes that are not UTF-8 never pass. */
void usp_format_string(struct usp_buffer *out, const char *text, size_t size);

void usp_format_datum(struct usp_buffer *out, const struct usp_datum *datum);
