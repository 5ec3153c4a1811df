/* The events that this machine has names for. */
#pragma once

#include "base/error.h"
#include "base/util.h"
#include "perfdata/format.h"

struct usp_known_event {
	const char *name;
	const char *alias; // Or NULL.
	const char *kind;  // "hardware", "software", "cache", "pmu" or "tracepoint".
	uint32_t type;	   // With `config`, for the first three kinds.
	uint64_t config;
};

/** The event is valid during the call. Returns false to stop. */
typedef bool usp_known_event_visitor(void *context, const struct usp_known_event *event);

/** Hardware, software and cache events, whether or not this machine can count them. False if it was stopped. */
bool usp_visit_generic_events(usp_known_event_visitor *visit, void *context);
/** Those, then the named events of PMUs, then the tracepoints that can be read. */
void usp_visit_known_events(usp_known_event_visitor *visit, void *context);

/** Whether the kernel has a counter for a generic event. */
bool usp_generic_event_works(const struct usp_known_event *event);
