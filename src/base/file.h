/* Whole files in and out. Every error names the path. */
#pragma once

#include "base/buffer.h"

/** Opens for reading, but only a regular file: a path from an input may name a FIFO or a device. `size` may be NULL. */
enum usp_status usp_file_open(const char *path, int *fd, uint64_t *size, struct usp_error *err);

/** A read-only mapping, which holds no descriptor. `data` is NULL for an empty file. */
struct usp_mapped_file {
	const uint8_t *data;
	size_t size;
};

enum usp_status usp_file_map(const char *path, struct usp_mapped_file *out, struct usp_error *err);
void usp_mapped_file_deinit(struct usp_mapped_file *file);

/** Appends a regular file, also one of /proc or /sys, which has no size. Refuses more than `limit` bytes. */
enum usp_status usp_file_read(const char *path, size_t limit, struct usp_buffer *out, struct usp_error *err);

/** Writes all of the bytes, or returns false with errno set. Safe in a signal handler. */
USP_MUST_CHECK bool usp_write_all(int fd, const void *data, size_t size);

/** As mkdir -p. */
enum usp_status usp_make_folders(const char *path, struct usp_error *err);
