/* What the formats that are text share: their encoding, and the units in which they measure. */
#pragma once

#include "base/buffer.h"

/** Leaves UTF-8 without a byte order mark, and a NUL after it. A text with the mark of UTF-16, as PowerShell writes
 *  one, is converted. If it is only `partial`, it may end within a character. */
enum usp_status usp_import_decode(struct usp_buffer *text, bool partial, struct usp_error *err);

/** For a probe: the start of a file as such text, in `room`. NULL if it is no text. */
const char *usp_import_probe_text(const uint8_t *start, size_t size, struct usp_buffer *room);

/** How many nanoseconds the unit of this name has; 0 if it is no unit of time. */
uint64_t usp_nanoseconds_in(const char *unit);
