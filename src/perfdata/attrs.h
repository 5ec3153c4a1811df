/* The events of a recording, and which of them a record is of. */
#pragma once

#include "base/table.h"
#include "perfdata/record.h"

struct usp_perf_attr {
	struct perf_event_attr attr;
	const char *name;	 // NULL if the recording does not say.
	const char *summed_name; // What it shares with its like on other kinds of core, or NULL.
	uint32_t index;
};

struct usp_perf_attrs {
	USP_VEC(struct usp_perf_attr *) list;
	struct usp_map by_id;
	struct usp_arena arena;
};

/** Reads an attribute of `size` bytes, whatever the size and byte order. */
void usp_perf_attr_parse(struct usp_cursor *cur, size_t size, struct perf_event_attr *out);

/** Adds an event, and its ids up to the cursor's end. */
enum usp_status usp_perf_attrs_add(struct usp_perf_attrs *attrs, const struct perf_event_attr *attr,
				   struct usp_cursor *ids, struct usp_error *err);
/** Reads ids up to the cursor's end. False when out of memory. */
USP_MUST_CHECK bool usp_perf_attrs_add_ids(struct usp_perf_attrs *attrs, struct usp_perf_attr *attr,
					   struct usp_cursor *ids);

/** There must be at least one attribute. A record with an unknown id, as perf makes up, is of the first. */
static inline struct usp_perf_attr *usp_perf_attrs_find(const struct usp_perf_attrs *attrs,
							const struct usp_perf_record *record)
{
	struct usp_perf_attr *first = attrs->list.items[0];
	if (attrs->list.count == 1)
		return first;
	struct usp_perf_attr *found = usp_map_get_pointer(&attrs->by_id, usp_perf_record_id(&first->attr, record));
	return found ?: first;
}

void usp_perf_attrs_deinit(struct usp_perf_attrs *attrs);
