/* Binary search, for where bsearch's exact match will not do. Safe in a signal handler. */
#pragma once

#include <stddef.h>

/** How many of `count` items meet a condition on `index`, where all that do come before all that do not. */
#define USP_COUNT_LEADING(index, count, condition)                \
	({                                                        \
		size_t low_ = 0;                                  \
		for (size_t high_ = (count); low_ < high_;) {     \
			size_t index = low_ + (high_ - low_) / 2; \
			if (condition)                            \
				low_ = (index) + 1;               \
			else                                      \
				high_ = (index);                  \
		}                                                 \
		low_;                                             \
	})
