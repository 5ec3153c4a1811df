#include "base/buffer.h"

#include <stdarg.h>

void usp_buffer_fill(struct usp_buffer *buffer, char c, size_t count)
{
	char *room = usp_buffer_reserve(buffer, count);
	if (room) {
		memset(room, c, count);
		buffer->count += count;
	}
}

void usp_buffer_printf(struct usp_buffer *buffer, const char *format, ...)
{
	for (size_t size = 64; usp_buffer_reserve(buffer, size);) {
		size_t room = buffer->capacity - buffer->count;
		va_list args;
		va_start(args, format);
		int length = vsnprintf(buffer->items + buffer->count, room, format, args);
		va_end(args);
		buffer->failed = length < 0;
		size = length;
		if (size < room) {
			buffer->count += size;
			return;
		}
	}
}

const char *usp_buffer_string(struct usp_buffer *buffer)
{
	char *end = usp_buffer_reserve(buffer, 0);
	if (!end)
		return "";
	*end = '\0';
	return buffer->items;
}

enum usp_status usp_buffer_flush(struct usp_buffer *buffer, FILE *file, struct usp_error *err)
{
	if (buffer->failed)
		return usp_fail_nomem(err);
	size_t count = buffer->count;
	buffer->count = 0;
	if (count && fwrite(buffer->items, 1, count, file) != count)
		return usp_fail_errno(err, "cannot write the output");
	return USP_OK;
}

void usp_buffer_deinit(struct usp_buffer *buffer)
{
	free(buffer->items);
	*buffer = (struct usp_buffer){ 0 };
}
