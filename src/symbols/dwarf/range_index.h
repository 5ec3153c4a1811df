/* From an address to the innermost of nested ranges. All zero is empty. What returns bool is false when out of memory.
 */
#pragma once

#include "base/table.h"

struct usp_range {
	uint64_t start, end;
	uint32_t id; // Of two equal ranges, the one with the higher id is the inner.
};

struct usp_range_index {
	USP_VEC(struct usp_range) ranges;
};

/** Call it once, after the ranges have been pushed: it cuts them into pieces that do not overlap. */
USP_MUST_CHECK bool usp_range_index_finish(struct usp_range_index *index);

/** USP_NO_ID if no range holds the address. */
uint32_t usp_range_index_find(const struct usp_range_index *index, uint64_t address);

void usp_range_index_deinit(struct usp_range_index *index);
