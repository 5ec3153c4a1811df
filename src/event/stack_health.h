/* How many stacks are complete and, of those that are not, where and why they break. */
#pragma once

#include "base/table.h"
#include "event/marker.h"
#include "event/remedy.h"

enum usp_stack_grade {
	USP_STACK_COMPLETE,  // The walk reached the root, with no guess.
	USP_STACK_GUESSED,   // It reached the root, but a caller may be missing on the way.
	USP_STACK_TRUNCATED, // It did not reach the root.
	USP_STACK_UNKNOWN,   // Another tool walked it, and did not say.
	USP_STACK_ABSENT,    // The event has no stack, or stands for time that had none.
};

static inline enum usp_stack_grade usp_stack_grade(const struct usp_stack *stack)
{
	if (usp_is_truncated(stack->end))
		return USP_STACK_TRUNCATED;
	if (!stack->count || usp_stack_stand_in(stack))
		return USP_STACK_ABSENT;
	if (stack->guess_count)
		return USP_STACK_GUESSED;
	return stack->end == USP_END_ROOT ? USP_STACK_COMPLETE : USP_STACK_UNKNOWN;
}

struct usp_break_count {
	struct usp_stack_break cause;
	uint64_t count;
};

/** All zero is empty. */
struct usp_stack_health {
	uint64_t grades[USP_STACK_ABSENT + 1];
	struct usp_interner break_keys;
	USP_VEC(struct usp_break_count) breaks; // By the id of their key.
};

/** Adds it `count` times. `waiting` says that the stack is of a thread that was blocked. False when out of memory. */
USP_MUST_CHECK bool usp_stack_health_add(struct usp_stack_health *health, const struct usp_stack *stack, uint64_t count,
					 bool waiting);

/** How many stacks are known to be complete or not. */
static inline uint64_t usp_stack_health_judged(const struct usp_stack_health *health)
{
	return health->grades[USP_STACK_COMPLETE] + health->grades[USP_STACK_GUESSED] +
	       health->grades[USP_STACK_TRUNCATED];
}

/** Whether the share of complete stacks is known. It is not where a tool marks only the stacks that it knows to be
 *  broken: its others are unknown, and none is complete. */
static inline bool usp_stack_health_is_known(const struct usp_stack_health *health)
{
	return usp_stack_health_judged(health) &&
	       (health->grades[USP_STACK_COMPLETE] || !health->grades[USP_STACK_UNKNOWN]);
}

/** Of the judged stacks, the complete ones; 100 if there are none. It is rounded down to a tenth, so that 100.0 means
 * all. */
double usp_stack_health_percent(const struct usp_stack_health *health);

/** If few stacks are complete, gives a notice for each main cause: the module, the reason and the remedy. */
void usp_stack_health_explain(const struct usp_stack_health *health, const struct usp_notices *notices);

void usp_stack_health_deinit(struct usp_stack_health *health);
