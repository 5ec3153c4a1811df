/* Decompression. Each function appends to `out`, which grows only as data really arrives, and is false if the data is
 * damaged or decompresses to more than `limit` bytes. If memory ran out, `out->failed` says so. */
#pragma once

#include "base/buffer.h"

typedef bool usp_unpacker(const void *data, size_t size, size_t limit, struct usp_buffer *out);

usp_unpacker usp_unpack_zlib; // Also takes gzip.
usp_unpacker usp_unpack_zstd, usp_unpack_xz;

enum {
	USP_UNPACK_STEP = 256 * 1024
};
