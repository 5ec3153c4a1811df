/* Defines the stacks of exported events, with their modules and the names of their functions. */
#pragma once

#include "base/table.h"
#include "event/event.h"
#include "tracer/definitions.h"

/** Set up `packets`, and the rest to zero. */
struct usp_ctf_stack_writer {
	struct usp_interner stacks; // An id is 1 more than its key's.
	USP_VEC(uint64_t) key;
	uint64_t generations[2]; // Of the spaces that `mappings` are from.
	struct usp_map mappings; // Those that are defined, by their start.
	struct usp_map symbols;	 // Likewise, by pointer.
	struct usp_packets packets;
};

/** The stack's id; 0, with errno set, on failure. */
uint32_t usp_ctf_stack_writer_add(struct usp_ctf_stack_writer *writer, const struct usp_stack *stack);
void usp_ctf_stack_writer_deinit(struct usp_ctf_stack_writer *writer);
