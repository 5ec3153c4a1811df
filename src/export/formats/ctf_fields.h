/* Any reader's fields as CTF 1.8: their declarations, and their values.
 *
 * Integers widen to whole bytes. A boolean becomes an integer, a blob a sequence of bytes, an optional a sequence of at
 * most one, and a list within a list a structure with one member. */
#pragma once

#include "event/field.h"
#include "tracer/packets.h"
#include "tracer/tsdl.h"

/** All zero is empty. */
struct usp_ctf_declarer {
	struct usp_tsdl_types types;
	struct usp_buffer text; // Gains the named types.
};

/** Declares a member of a structure whose identifiers so far are `names`. Sets `out->failed` when out of memory. */
void usp_ctf_declare_member(struct usp_ctf_declarer *declarer, const struct usp_field *field,
			    struct usp_interner *names, struct usp_buffer *out);

/** Whether a field holds anything that is declared with a length or a tag. */
bool usp_ctf_has_references(const struct usp_field *field);

/** False if the member that a sequence is named after holds another number than its length. */
USP_MUST_CHECK bool usp_ctf_put_member(struct usp_draft *draft, const struct usp_datum *member);
