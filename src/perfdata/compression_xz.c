/* The decoder for a recording that xz compressed. */
#include <lzma.h>

#include "perfdata/compression.h"

static lzma_ret start_stream(lzma_stream *stream)
{
	const uint64_t own_memory = 1 << 20;
	return lzma_stream_decoder(stream, USP_LARGEST_WINDOW + own_memory, 0);
}

enum usp_status usp_xz_create(void **decoder, struct usp_error *err)
{
	USP_AUTO_FREE lzma_stream *stream = calloc(1, sizeof(*stream));
	if (!stream || start_stream(stream) != LZMA_OK)
		return usp_fail_nomem(err);
	*decoder = USP_MOVE(stream);
	return USP_OK;
}

enum usp_status usp_xz_decode(void *decoder, struct usp_flow *flow)
{
	lzma_stream *stream = decoder;
	stream->next_in = flow->input;
	stream->avail_in = flow->input_left;
	stream->next_out = flow->output;
	stream->avail_out = flow->output_left;
	lzma_ret result = lzma_code(stream, LZMA_RUN);
	*flow = (struct usp_flow){ stream->next_in, stream->avail_in, stream->next_out, stream->avail_out,
				   .at_stream_end = result == LZMA_STREAM_END };
	if (result == LZMA_STREAM_END)
		result = start_stream(stream);
	switch (result) {
	case LZMA_OK:
	case LZMA_BUF_ERROR: // It only wants more input.
		return USP_OK;
	case LZMA_MEM_ERROR:
		return USP_E_NOMEM;
	case LZMA_MEMLIMIT_ERROR:
		return USP_E_LIMIT;
	default:
		return USP_E_CORRUPT;
	}
}

void usp_xz_destroy(void *decoder)
{
	lzma_end(decoder);
	free(decoder);
}
