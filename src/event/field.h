/* Fields, and the values that an event holds for them.
 *
 * A reader decodes each scope of an event into a row of values. Structures take no room there: their members lie side
 * by side, so a field has a fixed slot even where its place in the file varies. What an array, a sequence, a variant or
 * an optional holds is in rows of its own. */
#pragma once

#include "event/event.h"
#include "event/type.h"

struct usp_value {
	union {
		uint64_t integer; // Sign-extended.
		double real;
		const char *bytes;	       // Of a string, a blob or packed elements.
		const struct usp_value *items; // A row for each element, or that of the chosen option.
	};
	uint64_t count; // Of bytes or elements; a variant's chosen option. A string also ends at its first NUL.
};

struct usp_field {
	const char *name;
	const struct usp_type *type;
	struct usp_field *parent, *children;
	uint32_t child_count;
	uint32_t slot, width; // Its values within its row.
	uint32_t serial;      // Numbers the fields of a builder, for a reader's own tables.
	enum usp_scope scope;
	const struct usp_field *root;
	const struct usp_field *row; // The element or option whose row holds it; NULL for the scope's own row.
	int64_t offset;		     // Bits from the root, as stored; -1 where that varies.
	uint64_t selected;	     // See usp_field_select.
	bool hidden;		     // The format's own bookkeeping, which is not shown.
};

/** Shared types can describe a tree that is far larger than their text, so building has a budget. */
struct usp_field_builder {
	struct usp_arena *arena;
	uint32_t count;
};

enum {
	USP_MAX_FIELDS = 1 << 20
};

/** The fields over a type, with slots from 0 and no offsets. */
enum usp_status usp_field_build(struct usp_field_builder *builder, const struct usp_type *type, enum usp_scope scope,
				struct usp_field **out, struct usp_error *err);

/** A field's value in one event. */
struct usp_datum {
	const struct usp_field *field;
	const struct usp_value *row; // Holds the value at the field's slot; NULL if it is in `unpacked`.
	struct usp_value unpacked;
};

static inline const struct usp_value *usp_datum_value(const struct usp_datum *datum)
{
	return datum->row ? datum->row + datum->field->slot : &datum->unpacked;
}

/** For a field that is in its scope's own row. */
static inline struct usp_datum usp_event_datum(const struct usp_event *event, const struct usp_field *field)
{
	return (struct usp_datum){ .field = field, .row = event->values[field->scope] };
}

static inline struct usp_datum usp_datum_member(const struct usp_datum *structure, size_t index)
{
	return (struct usp_datum){ .field = &structure->field->children[index], .row = structure->row };
}

/** An element of an array, a sequence or an optional. `index` is below the value's count. */
struct usp_datum usp_datum_element(const struct usp_datum *list, uint64_t index);
/** The chosen option of a variant. */
struct usp_datum usp_datum_option(const struct usp_datum *variant);

static inline size_t usp_string_length(const struct usp_value *value)
{
	return value->count ? strnlen(value->bytes, value->count) : 0;
}

/** The number whose stored form, of the type's size, is in the low bits. */
struct usp_value usp_value_from_bits(const struct usp_type *type, uint64_t bits);
/** Reads a number of 1, 2, 4 or 8 bytes. */
struct usp_value usp_value_load(const struct usp_type *type, const void *bytes);
