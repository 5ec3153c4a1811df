/* The bytes of a file, of a compressed kernel module, or of an entry of a ZIP archive named as in
 * "app.apk!/classes.dex". */
#pragma once

#include "base/file.h"

#define USP_ARCHIVE_SEPARATOR "!/"
/** The most that one section or archive entry may decompress to. */
#define USP_UNPACK_LIMIT ((size_t)1 << 30)

/** All zero is empty. */
struct usp_blob {
	const uint8_t *data;
	size_t size;
	struct usp_mapped_file mapped; // What `data` points into, unless it is borrowed or `owned`.
	void *owned;
};

enum usp_status usp_blob_open(const char *path, struct usp_blob *out, struct usp_error *err);
void usp_blob_deinit(struct usp_blob *image);

/** Makes `image` the owner of a buffer's contents, and releases what it held. */
void usp_blob_adopt(struct usp_blob *image, struct usp_buffer *buffer);
