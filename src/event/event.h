/* The event that every reader fills and every command reads. */
#pragma once

#include <unspool/unwind.h>

#include "symbols/space.h"

/** Leaf first: the kernel's frames, then the user's. */
struct usp_stack {
	const uint64_t *addresses;
	uint32_t count, kernel_count;
	uint32_t first_guessed; // If not 0, the index of the first frame that was guessed from a frame pointer.
	enum usp_unwind_end end;
	bool return_addresses; // Callers' addresses lie after the call, not yet inside it.
	struct usp_space *space, *kernel_space;
};

/** The address by which a frame is named. */
static inline uint64_t usp_stack_lookup_address(const struct usp_stack *stack, uint32_t index)
{
	return stack->addresses[index] - (stack->return_addresses && index != 0 && index != stack->kernel_count);
}

static inline struct usp_space *usp_stack_space(const struct usp_stack *stack, uint32_t index)
{
	return index < stack->kernel_count ? stack->kernel_space : stack->space;
}

/** Which members of an event hold a value. */
enum {
	USP_HAS_TIME = 1,
	USP_HAS_PID = 2,
	USP_HAS_TID = 4,
	USP_HAS_CPU = 8,
	USP_HAS_PERIOD = 16,
};

struct usp_event_type;

/** It, and all that it points to but `comm` and `type`, is valid until its source's next event. */
struct usp_event {
	const struct usp_event_type *type;
	uint32_t has;
	int32_t pid, tid, cpu;
	int64_t time;	  // Nanoseconds on the input's clock.
	uint64_t period;  // In the unit of its type.
	const char *comm; // NULL if unknown. Lives as long as the trace.
	struct usp_stack stack;
};
