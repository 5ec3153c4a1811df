/* How many stacks reach their root and, of those that do not, where and why they stop. */
#pragma once

#include "base/table.h"
#include "event/event.h"

/** All zero is empty. */
struct usp_stack_health {
	uint64_t complete, truncated, unknown;
	struct usp_map causes; // Reason and module to a count.
};

/** False when out of memory. */
USP_MUST_CHECK bool usp_stack_health_add(struct usp_stack_health *health, const struct usp_stack *stack);

/** Of the stacks whose end is known; 100 if there are none. */
double usp_stack_health_percent(const struct usp_stack_health *health);

/** If few stacks are complete, gives a notice for each main cause: the module, the reason and the remedy. */
void usp_stack_health_explain(const struct usp_stack_health *health, struct usp_symbolizer *symbolizer,
			      const struct usp_notices *notices);

void usp_stack_health_deinit(struct usp_stack_health *health);
