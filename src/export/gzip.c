#include "export/gzip.h"

#include <libdeflate.h>

enum {
	LEVEL = 1 // Higher ones take twice as long to save a few percent.
};

enum usp_status usp_buffer_gzip(struct usp_buffer *buffer, struct usp_error *err)
{
	struct libdeflate_compressor *compressor = buffer->failed ? NULL : libdeflate_alloc_compressor(LEVEL);
	if (!compressor)
		return usp_fail_nomem(err);
	struct usp_buffer packed = { 0 };
	size_t bound = libdeflate_gzip_compress_bound(compressor, buffer->count);
	if (usp_buffer_reserve(&packed, bound))
		packed.count = libdeflate_gzip_compress(compressor, buffer->items, buffer->count, packed.items, bound);
	libdeflate_free_compressor(compressor);
	usp_buffer_deinit(buffer);
	*buffer = packed;
	return packed.count ? USP_OK : usp_fail_nomem(err);
}
