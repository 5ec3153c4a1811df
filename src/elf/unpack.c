#include "elf/unpack.h"

#include <zstd.h>
#include <zstd_errors.h>

bool usp_unpack_zstd(const void *data, size_t size, size_t limit, struct usp_buffer *out)
{
	ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer input = { data, size, 0 };
	size_t total = 0;
	bool finished = false;
	out->failed |= !stream;
	while (!finished && total <= limit && usp_buffer_reserve(out, USP_UNPACK_STEP)) {
		ZSTD_outBuffer output = { out->items + out->count, USP_UNPACK_STEP, 0 };
		size_t left = ZSTD_decompressStream(stream, &output, &input);
		out->failed = ZSTD_getErrorCode(left) == ZSTD_error_memory_allocation;
		if (ZSTD_isError(left) || (left && !output.pos && input.pos == size))
			break;
		out->count += output.pos;
		total += output.pos;
		finished = left == 0 && input.pos == size;
	}
	ZSTD_freeDStream(stream);
	return finished && total <= limit;
}
