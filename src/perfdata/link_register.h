/* The caller of the innermost function, in a chain that the kernel found by arm64's frame records.
 * A function that has made no record, as a leaf never does, leaves the frame pointer at its caller's record, and the
 * chain so passes over that caller. perf records the link register for this. It holds the missing address only where
 * the function has not yet called another, which its unwind table tells. */
#pragma once

#include "perfdata/stack.h"

/** Whether the event's samples have such a chain and the register, and no copy of the stack to do better with. */
bool usp_perf_has_link_register(const struct usp_arch *arch, const struct perf_event_attr *attr);

/** Finds the return address of the function that is at `pc`, if the link register holds it. `copy` has no stack, and
 *  its registers are replaced. */
bool usp_perf_link_register_caller(struct usp_walker *walker, struct usp_stack_copy copy, uint64_t pc, uint64_t link,
				   uint64_t *out);
