/* From a caller's record to the bytes of an event. Safe in a signal handler. */
#pragma once

#include <unspool/tracer.h>

#include "tracer/packets.h"

/** The library's own copy of a struct usp_field_decl. A list of them ends with a width of 0. */
struct usp_payload_field {
	enum usp_field_shape shape;
	bool is_string;
	uint32_t width, offset, length;
	const struct usp_payload_field *members; // Of a structure; otherwise NULL.
};

/** A NULL record is all zeros. */
void usp_payload_put(struct usp_draft *draft, const struct usp_payload_field *fields, const void *record);
