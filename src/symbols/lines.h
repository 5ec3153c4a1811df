/* Walks over text that users and programs have written. */
#pragma once

#include <ctype.h>

#include "base/buffer.h"

static inline size_t usp_order_mark_size(const char *text)
{
	static const char mark[] = "\xef\xbb\xbf";
	return usp_starts_with(text, mark) ? strlen(mark) : 0;
}

/** The start of a buffer's text, after any byte order mark, for usp_next_line. A NUL, as a crash leaves, ends only its
 *  line. */
static inline char *usp_first_line(struct usp_buffer *buffer)
{
	if (!buffer->count || buffer->failed)
		return NULL;
	for (char *nul = buffer->items; (nul = memchr(nul, '\0', buffer->items + buffer->count - nul));)
		*nul = '\n';
	const char *text = usp_buffer_string(buffer);
	return *text ? buffer->items + usp_order_mark_size(text) : NULL;
}

/** Cuts the next line out of the text, without trailing white space. NULL after the last. */
static inline char *usp_next_line(char **rest)
{
	char *line = strsep(rest, "\r\n");
	for (size_t length = line ? strlen(line) : 0; length && isspace((unsigned char)line[length - 1]);)
		line[--length] = '\0';
	return line;
}
