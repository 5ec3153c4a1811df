/* Decompression. Each function appends to `out`, which grows only as data really arrives, and is false if the data is
 * damaged or decompresses to more than `limit` bytes. */
#pragma once

#include "base/buffer.h"

bool usp_unpack_zlib(const void *data, size_t size, size_t limit, struct usp_buffer *out);
bool usp_unpack_zstd(const void *data, size_t size, size_t limit, struct usp_buffer *out);
bool usp_unpack_xz(const void *data, size_t size, size_t limit, struct usp_buffer *out);

enum {
	USP_UNPACK_STEP = 256 * 1024
};
