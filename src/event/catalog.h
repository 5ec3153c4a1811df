/* All that the inputs of a trace declare: event types, their facilities, and global types. */
#pragma once

#include "base/table.h"
#include "event/field.h"

struct usp_facility {
	const char *name;
	USP_VEC(const struct usp_event_type *) event_types;
};

/** All zero is empty. */
struct usp_catalog {
	USP_VEC(struct usp_event_type *) event_types; // By id.
	USP_VEC(struct usp_facility *) facilities;
	USP_VEC(const struct usp_type *) global_types;
	struct usp_interner names; // Of the event types, by name_id.
	struct usp_interner facility_names;
	struct usp_interner strings; // What must outlive a reader.
	struct usp_arena arena;
};

void usp_catalog_deinit(struct usp_catalog *catalog);

/** One input's door to the catalog. A reader may be opened again, to go back in time: it then gets the same event types
 *  for the same declarations. */
struct usp_registry {
	struct usp_catalog *catalog;
	USP_VEC(struct usp_event_type *) declared;
	size_t next; // Within `declared`.
};

/** Declares an event type, at any time. The prototype and its strings are copied; its fields must live as long as the
 *  trace, as they do in the catalog's arena. NULL when out of memory. With no payload:
 *
 *	usp_registry_declare(registry, &(struct usp_event_type){ .name = "cpu-clock", .unit = "ns", .sampled = true })
 */
struct usp_event_type *usp_registry_declare(struct usp_registry *registry, const struct usp_event_type *prototype);

void usp_registry_deinit(struct usp_registry *registry);
