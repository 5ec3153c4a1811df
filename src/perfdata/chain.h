/* The frames that a sample itself lists: its call chain, and the CPU's own record of calls. Nothing is unwound here. */
#pragma once

#include "perfdata/stack.h"

/** The most frames that usp_perf_chain_read can yield. */
static inline size_t usp_perf_chain_room(const struct usp_perf_sample *sample)
{
	return (size_t)sample->chain_count + sample->call_count + 2;
}

/** Stores the frames in `addresses`, and sets the members of `stack` that tell of them, but not its pointers. */
void usp_perf_chain_read(const struct usp_perf_unwinding *unwinding, const struct usp_perf_sample *sample,
			 uint64_t *addresses, struct usp_guesses *guesses, struct usp_stack *stack);
