#include "export/gzip.h"

#include <zlib.h>

enum {
	LEVEL = 4, // Higher ones take twice as long to save a few percent.
	GZIP_WINDOW = MAX_WBITS + 16,
	MEMORY_LEVEL = 8
};

enum usp_status usp_buffer_gzip(struct usp_buffer *buffer, struct usp_error *err)
{
	if (buffer->count > INT32_MAX)
		return usp_fail(err, USP_E_UNSUPPORTED, "the output would be over 2 GiB: --time picks a part");
	z_stream stream = { .next_in = (Bytef *)buffer->items, .avail_in = buffer->count };
	if (buffer->failed ||
	    deflateInit2(&stream, LEVEL, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return usp_fail_nomem(err);
	struct usp_buffer packed = { 0 };
	stream.avail_out = deflateBound(&stream, buffer->count);
	stream.next_out = (Bytef *)usp_buffer_reserve(&packed, stream.avail_out);
	bool whole = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
	packed.count = stream.total_out;
	deflateEnd(&stream);
	usp_buffer_deinit(buffer);
	*buffer = packed;
	return whole ? USP_OK : usp_fail_nomem(err);
}
