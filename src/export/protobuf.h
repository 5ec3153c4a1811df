/* What the formats that are protocol buffers share. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/text.h"

static inline void usp_protobuf_put(struct usp_buffer *out, const ProtobufCMessage *message)
{
	char *room = usp_buffer_reserve(out, protobuf_c_message_get_packed_size(message));
	if (room)
		out->count += protobuf_c_message_pack(message, (uint8_t *)room);
}

/** A copy that is UTF-8, as readers demand of a string. NULL when out of memory. */
static inline char *usp_protobuf_text(struct usp_arena *arena, const char *text)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer clean = { 0 };
	usp_text_utf8(&clean, text, strlen(text));
	const char *string = usp_buffer_string(&clean);
	return clean.failed ? NULL : usp_arena_strdup(arena, string);
}
