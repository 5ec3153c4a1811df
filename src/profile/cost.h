/* What a function, a line or a path of calls took. */
#pragma once

#include <stdint.h>

/** `self` was spent in the code itself; `total` adds what it called. */
struct usp_cost {
	uint64_t self, total; // Samples.
	uint64_t self_weight, total_weight;
};

static inline void usp_cost_add(struct usp_cost *sum, const struct usp_cost *part)
{
	sum->self += part->self;
	sum->total += part->total;
	sum->self_weight += part->self_weight;
	sum->total_weight += part->total_weight;
}
