/* Works out the process, thread and CPU of each event: from its contexts, from the trace's environment, or in a kernel
 * trace without those, by following sched_switch. */
#pragma once

#include "ctf/stream.h"

/** All zero must be initialised. */
struct ctf_actors {
	struct usp_interner *names;
	bool has_pid;
	int32_t pid; // Of the one process that the trace is of.
	const char *comm;

	bool follows_switches;
	USP_VEC(struct ctf_running) running;
	struct usp_map by_cpu;	  // An index in `running`.
	struct usp_map processes; // Thread to process.
};

/** Finds the fields of each declared event class. Thread names are kept in `names`. */
void usp_ctf_actors_init(struct ctf_actors *actors, struct ctf_schema *schema, struct usp_interner *names);
/** False when out of memory. */
bool usp_ctf_actors_fill(struct ctf_actors *actors, struct ctf_stream *stream, struct usp_event *event);
/** Forgets what was followed. */
void usp_ctf_actors_deinit(struct ctf_actors *actors);

/** An exported sample has its period in its context, under a name that tells the unit. */
const char *usp_ctf_period_name(const struct usp_event_type *type);
/** If the context has such a member, hides it and makes the type one of samples. */
void usp_ctf_recognise_sample(struct usp_event_type *type, struct usp_field *context);

static inline bool ctf_read_number(const struct usp_event *event, const struct usp_field *field, int32_t *out)
{
	if (field)
		*out = event->values[field->scope][field->slot].integer;
	return field;
}
