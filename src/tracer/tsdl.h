/* The text of a trace's metadata. Whatever follows the preamble takes one line for each declaration. */
#pragma once

#include <unspool/tracer.h>

#include "base/buffer.h"
#include "base/table.h"

struct usp_tsdl_preamble {
	const char *environment;   // Entries to add, as usp_tsdl_setting writes them.
	const char *clock;	   // Its name, an identifier.
	int64_t clock_offset;	   // In nanoseconds.
	bool absolute;		   // The offset gives Unix time.
	const char *event_context; // Members that every event has, or NULL.
};

/** What describes tracer/packets.h and tracer/definitions.h. It leaves the `env` block last, and open. */
void usp_tsdl_preamble(struct usp_buffer *text, const struct usp_tsdl_preamble *preamble);

/** The member of an event's context that holds the id of its stack. */
#define USP_TSDL_STACK_MEMBER "uint32_t _stack_id;"

void usp_tsdl_setting(struct usp_buffer *text, const char *key, const char *value);

/** The type of a number of 1, 2, 4 or 8 bytes, or of a string. */
void usp_tsdl_scalar(struct usp_buffer *text, enum usp_field_kind kind, unsigned width);

/** Appends an entry to the body of an enumeration, as far as its container can hold the range. */
void usp_tsdl_entry(struct usp_buffer *body, const struct usp_entry_decl *entry, bool is_signed, unsigned width);

/** An identifier like PREFIX NAME SUFFIX that is not yet in `used`, where it then lives. NULL when out of memory. */
const char *usp_tsdl_identifier(struct usp_interner *used, const char *prefix, const char *name, const char *suffix);

/** The named types of a trace. All zero is empty. */
struct usp_tsdl_types {
	struct usp_interner definitions, names;
	USP_VEC(const char *) by_definition;
};

/** The identifier of the type that is declared as `KEYWORD NAME BODY;`. That line is appended to `text` if it is new.
 *  NULL when out of memory. */
const char *usp_tsdl_declare(struct usp_tsdl_types *types, const char *keyword, const char *name, const char *body,
			     struct usp_buffer *text);
void usp_tsdl_types_deinit(struct usp_tsdl_types *types);

/** What follows the id and the context in an event's block, to the end of its line. `description` may be NULL. */
void usp_tsdl_event_tail(struct usp_buffer *text, const char *name, const char *description, const char *members);
