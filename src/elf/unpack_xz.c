#include "elf/unpack.h"

#include <lzma.h>

bool usp_unpack_xz(const void *data, size_t size, size_t limit, struct usp_buffer *out)
{
	const uint64_t decoder_memory = 128 << 20; // Twice what `xz -9` asks for.
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma_stream_decoder(&stream, decoder_memory, 0);
	stream.next_in = data;
	stream.avail_in = size;
	while (result == LZMA_OK && stream.total_out <= limit && usp_buffer_reserve(out, USP_UNPACK_STEP)) {
		stream.next_out = (uint8_t *)out->items + out->count;
		stream.avail_out = USP_UNPACK_STEP;
		result = lzma_code(&stream, LZMA_FINISH);
		out->count += USP_UNPACK_STEP - stream.avail_out;
	}
	out->failed |= result == LZMA_MEM_ERROR;
	bool whole = result == LZMA_STREAM_END && stream.total_out <= limit;
	lzma_end(&stream);
	return whole;
}
