/* perf's names for the kernel's generic events. */
#pragma once

#include "base/buffer.h"
#include "perfdata/format.h"

struct usp_perf_generic_event {
	const char *name;
	const char *alias; // Or NULL.
	uint32_t type;
	uint64_t config;
};

/** Ends with an empty row. */
extern const struct usp_perf_generic_event usp_perf_generic_events[];

/** Appends the name of a cache event, such as L1-dcache-load-misses. False if `config` names none. */
bool usp_perf_cache_event_name(uint64_t config, struct usp_buffer *out);

/** Appends the usual name for an attribute's type and config, with no modifier. */
void usp_perf_event_name(const struct perf_event_attr *attr, struct usp_buffer *out);

/** What the event's period counts: "ns", "cycles" or "events". */
const char *usp_perf_event_unit(const struct perf_event_attr *attr);
