/* The bytes of one input file, whether it is plain or compressed, on disk or on a pipe.
 * A pipe can be read only once. So the bytes that were looked at to tell the format are kept in `start`, and whichever
 * reader gets the intake goes on from their end. No message here names the file: the caller puts `name` before it. */
#pragma once

#include "base/buffer.h"
#include "perfdata/compression.h"

enum {
	USP_INTAKE_START = 16 // So many bytes are looked at when an intake is opened.
};

struct usp_intake {
	const char *name; // For messages: the path, or "standard input".
	int fd;
	bool is_stream;			 // `fd` cannot be mapped from its first byte.
	struct usp_decompressor *packed; // NULL if the file is not compressed.
	struct usp_buffer start;	 // Decompressed.
};

#define USP_NO_INTAKE    \
	{                \
		.fd = -1 \
	}

/** `path` may be "-", and must outlive the intake. Also after a failure, the caller deinitialises it. */
enum usp_status usp_intake_open(struct usp_intake *intake, const char *path, struct usp_error *err);

/** Makes `start` as long as `size`, or as the whole input if that is shorter. */
enum usp_status usp_intake_look(struct usp_intake *intake, size_t size, struct usp_error *err);

/** Reads on after `start`. Yields fewer than `size` bytes only at the end. */
enum usp_status usp_intake_read(struct usp_intake *intake, void *out, size_t size, size_t *count,
				struct usp_error *err);

/** Once the end has been read: whether a compressed stream stopped before it was whole. */
static inline bool usp_intake_ends_early(const struct usp_intake *intake)
{
	return intake->packed && !intake->packed->flow.at_stream_end;
}

void usp_intake_deinit(struct usp_intake *intake);
