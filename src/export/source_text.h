/* Reads a source file's lines, in order. As for a compiler, a line ends with LF, CR or both. */
#pragma once

#include "base/buffer.h"

/** All zero has no lines. */
struct usp_source_text {
	struct usp_buffer bytes;
	const char *line; // NULL past the end.
	uint64_t number;
};

/** Replaces the text. A file that cannot be read has no lines. False when out of memory. */
USP_MUST_CHECK bool usp_source_text_read(struct usp_source_text *text, const char *path);

/** A line without its ending, or NULL. They count from 1, and `number` is not below the last one asked for. */
const char *usp_source_text_line(struct usp_source_text *text, uint64_t number, size_t *length);

struct usp_module;

/** Whether a source file was written after the module's binary, so that its lines may not be those that were compiled.
 */
bool usp_source_is_newer(const char *path, struct usp_module *module);

/** Takes the name of the module. */
#define USP_NEWER_SOURCE_WARNING "is newer than %s, so its lines may not be the ones that ran"

static inline void usp_source_text_deinit(struct usp_source_text *text)
{
	usp_buffer_deinit(&text->bytes);
}
