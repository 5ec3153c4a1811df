/* libdeflate is three times as fast as zlib, and a report's longest wait is for libc's compressed DWARF. */
#include <libdeflate.h>

#include "elf/unpack.h"

enum {
	USUAL_RATIO = 8
};

bool usp_unpack_zlib(const void *data, size_t size, size_t limit, struct usp_buffer *out)
{
	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
	enum libdeflate_result result = LIBDEFLATE_INSUFFICIENT_SPACE;
	size_t room = USP_MAX(size, 1), written = 0;
	bool gzip = size >= 2 && memcmp(data, "\x1f\x8b", 2) == 0;
	// It cannot resume, so it starts again if the data proves to need more room.
	for (bool may_grow = decompressor; may_grow && result == LIBDEFLATE_INSUFFICIENT_SPACE;) {
		may_grow = room < limit / USUAL_RATIO;
		room = may_grow ? room * USUAL_RATIO : limit;
		char *start = usp_buffer_reserve(out, room);
		if (!start)
			break;
		result = (gzip ? libdeflate_gzip_decompress : libdeflate_zlib_decompress)(decompressor, data, size,
											  start, room, &written);
	}
	out->failed |= !decompressor;
	libdeflate_free_decompressor(decompressor);
	if (result == LIBDEFLATE_SUCCESS)
		out->count += written;
	return result == LIBDEFLATE_SUCCESS;
}
