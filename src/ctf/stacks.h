/* The call stacks of a trace that unspool wrote. tracer/definitions.h describes how they are stored. */
#pragma once

#include "ctf/stream.h"

/** All zero is empty. */
struct ctf_stacks {
	struct usp_map by_id; // To a struct usp_stack, which holds references to its spaces.
	struct usp_arena arena;
};

/** Whether the streams of a class hold definitions, in place of events. */
bool usp_ctf_defines_stacks(const struct ctf_schema *schema, uint64_t stream_class);

/** Reads all of such a file. */
enum usp_status usp_ctf_stacks_load(struct ctf_stacks *stacks, struct ctf_shared *shared, const struct ctf_file *file,
				    const struct usp_source_options *options, struct usp_error *err);
void usp_ctf_stacks_deinit(struct ctf_stacks *stacks);

/** Hides and returns the field that holds the id of an event's stack. NULL if there is none. */
const struct usp_field *usp_ctf_claim_stack_field(const struct ctf_schema *schema, struct ctf_event_class *event);

/** Empty if `field` is NULL, or if the stack's definition is missing. */
static inline struct usp_stack ctf_stack_of(const struct ctf_stacks *stacks, const struct usp_event *event,
					    const struct usp_field *field)
{
	const struct usp_stack *stack =
		field ? usp_map_get_pointer(&stacks->by_id, event->values[field->scope][field->slot].integer) : NULL;
	return stack ? *stack : (struct usp_stack){ 0 };
}
