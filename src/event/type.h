/* Types: what a value is, apart from where it occurs. */
#pragma once

#include <unspool/event.h>

#include "base/arena.h"

enum {
	USP_MAX_NESTING = 128
};

#define usp_fail_nesting(err) \
	usp_fail(err, USP_E_LIMIT, "types are nested deeper than the limit of %d", USP_MAX_NESTING)

struct usp_member {
	const char *name;
	const struct usp_type *type;
};

struct usp_enum_entry {
	const char *label;
	uint64_t low, high; // Cast from int64_t if the enumeration is signed.
};

struct usp_type {
	enum usp_type_class class;
	const char *name; // NULL if it has none.
	uint64_t bits;	  // As stored; 0 where that varies. For a sequence, of its length.
	uint8_t base;	  // In which an integer is shown; 0 is 10.
	bool is_signed, big_endian;
	bool global; // It is among the catalog's global types.

	const struct usp_type *element; // Also an enumeration's container.
	uint64_t length;		// Of an array, of `members` or of `entries`.
	const struct usp_member *members;
	bool packed; // The elements stay as they are stored: numbers of 1, 2, 4 or 8 bytes, back to back.

	const struct usp_enum_entry *entries;
	bool flags; // The entries are ranges of bit numbers.
	/* Set by usp_enum_index. */
	const struct usp_enum_entry *search; // Sorted by value if `disjoint`, else by the first use of the label.
	bool disjoint;
};

static inline bool usp_type_is_integer(const struct usp_type *type)
{
	return type->class == USP_TYPE_SIGNED || type->class == USP_TYPE_UNSIGNED || type->class == USP_TYPE_ENUM ||
	       type->class == USP_TYPE_BOOL;
}

static inline bool usp_type_is_list(const struct usp_type *type)
{
	return type->class == USP_TYPE_ARRAY || type->class == USP_TYPE_SEQUENCE;
}

static inline bool usp_type_is_choice(const struct usp_type *type)
{
	return type->class == USP_TYPE_VARIANT || type->class == USP_TYPE_OPTIONAL;
}

static inline bool usp_type_has_members(const struct usp_type *type)
{
	return type->class == USP_TYPE_STRUCT || type->class == USP_TYPE_VARIANT;
}

/** Maps values to unsigned numbers in the same order. */
static inline uint64_t usp_ordered(uint64_t value, bool is_signed)
{
	return value ^ (uint64_t)is_signed << 63;
}

const char *usp_type_class_name(enum usp_type_class class);

/** Readies an enumeration whose entries are set for lookups. False when out of memory. */
USP_MUST_CHECK bool usp_enum_index(struct usp_type *type, struct usp_arena *arena);

/** The next label of a value, or NULL. `position` starts at 0. */
const char *usp_enum_next_label(const struct usp_type *type, uint64_t value, size_t *position);
