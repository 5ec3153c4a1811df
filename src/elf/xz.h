#pragma once

#include "base/buffer.h"

/** Appends what xz data holds, or stops once that is past `limit` bytes. False if the data is damaged. */
bool usp_xz_unpack(const void *data, size_t size, size_t limit, struct usp_buffer *out);
