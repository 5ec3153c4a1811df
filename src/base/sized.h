/* Public structs that start with `uint32_t size`, so that they can grow. Safe in a signal handler. */
#pragma once

#include "base/util.h"

/** Copies a caller's struct, which may be NULL, into ours. An older caller's missing tail reads as zero.
 *  False if the size is not set, or if a newer caller set a member that we do not know. */
static inline bool usp_sized_copy(void *ours, size_t our_size, const void *theirs)
{
	memset(ours, 0, our_size);
	if (!theirs)
		return true;
	uint32_t size;
	memcpy(&size, theirs, sizeof(size));
	// NOLINTBEGIN(clang-analyzer-core.uninitialized.Branch): `size` vouches for these bytes.
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return false;
	// NOLINTEND(clang-analyzer-core.uninitialized.Branch)
	memcpy(ours, theirs, USP_MIN(size, our_size));
	return size >= sizeof(size);
}

/** Fills a caller's struct as far as its `size` reaches; what we do not know becomes zero. */
static inline void usp_sized_fill(void *theirs, const void *ours, size_t our_size)
{
	uint32_t size;
	memcpy(&size, theirs, sizeof(size));
	memset(theirs, 0, size);
	memcpy(theirs, ours, USP_MIN(size, our_size));
	memcpy(theirs, &size, sizeof(size));
}
