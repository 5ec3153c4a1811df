/* The call stacks of one writer: each is defined once, with its modules, and then known by its id.
 * Safe in a signal handler. */
#pragma once

#include "tracer/definitions.h"

struct usp_stacks;

/** Writes to the file `number` of the folder, and takes ids from the counter. NULL when out of memory. */
struct usp_stacks *usp_stacks_create(const char *folder, uint32_t number, _Atomic uint32_t *last_id);
void usp_stacks_destroy(struct usp_stacks *stacks); // Accepts NULL.

/** The stream that the definitions go to. */
struct usp_packets *usp_stacks_packets(struct usp_stacks *stacks);

/** The id of this thread's stack, from the frame that returns to `caller`. 0 if it could not be defined. */
uint32_t usp_stacks_capture(struct usp_stacks *stacks, const void *caller);
