/* Tells events apart by the values of some of their fields: the "group by" of profiles and of spans. */
#pragma once

#include "base/table.h"
#include "trace/selector.h"

enum {
	USP_MAX_GROUP_FIELDS = 8
};

/** Takes the next name from a list such as "tid, path", which it changes. NULL after the last. */
char *usp_next_key_name(char **list);

/** What an event has in each field, as text; NULL where it has nothing. Equal texts are one pointer. */
struct usp_group {
	const char *values[USP_MAX_GROUP_FIELDS];
};

/** All zero has no fields. */
struct usp_grouping {
	struct usp_selector *fields[USP_MAX_GROUP_FIELDS];
	size_t count;
	struct usp_buffer text;
};

/** USP_E_INVALID if no event has such a field, or if there are too many. */
enum usp_status usp_grouping_add(struct usp_grouping *grouping, const struct usp_catalog *catalog, const char *field,
				 struct usp_error *err);

/** Fills in those values of `group` that it lacks and the event has. Their texts go into `strings`. False when out of
 *  memory. */
USP_MUST_CHECK bool usp_grouping_read(struct usp_grouping *grouping, const struct usp_event *event,
				      struct usp_interner *strings, struct usp_group *group);

void usp_grouping_deinit(struct usp_grouping *grouping);
