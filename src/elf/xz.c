#include "elf/xz.h"

#include <lzma.h>

bool usp_xz_unpack(const void *data, size_t size, size_t limit, struct usp_buffer *out)
{
	enum {
		BLOCK = 1 << 16
	};
	lzma_stream stream = { .next_in = data, .avail_in = size };
	lzma_ret result = lzma_stream_decoder(&stream, limit, 0);
	while (result == LZMA_OK && out->count <= limit &&
	       (stream.next_out = (uint8_t *)usp_buffer_reserve(out, BLOCK))) {
		stream.avail_out = BLOCK;
		result = lzma_code(&stream, LZMA_FINISH);
		out->count += BLOCK - stream.avail_out;
	}
	lzma_end(&stream);
	return result == LZMA_STREAM_END;
}
