/* Checks a caller's declarations, and keeps what they say: the library that made them may be unloaded. */
#pragma once

#include "tracer/payload.h"
#include "tracer/tsdl.h"

/** Lasts as long as the process. */
struct usp_event_class {
	/** The serial of the folder whose metadata has the class, and whether it has a stack there, in one load. */
	_Atomic uint32_t stamp;
	uint32_t id;
	const struct usp_payload_field *fields;

	const char *name;
	const char *head, *tail; // Its metadata, before and after the context. The head has the types that are new.
	bool wants_stack;
	struct usp_event_class *next; // In order of id.
};

static inline uint32_t usp_stamp(uint32_t serial, bool has_stack)
{
	return 2 * serial + has_stack;
}

static inline uint32_t usp_stamp_serial(uint32_t stamp)
{
	return stamp / 2;
}

static inline bool usp_stamp_has_stack(uint32_t stamp)
{
	return stamp % 2;
}

/** All zero is empty. */
struct usp_declarations {
	struct usp_tsdl_types types;
	struct usp_buffer new_types; // Declared since the last class was.
	struct usp_interner keys;
	USP_VEC(struct usp_event_class *) classes; // By key.
	uint32_t class_count;
	struct usp_arena arena;
};

/** Equal declarations yield one class. The caller sets `wants_stack` and `next`. */
enum usp_status usp_declare_event(struct usp_declarations *all, const struct usp_event_decl *event,
				  struct usp_event_class **out, struct usp_error *err);
