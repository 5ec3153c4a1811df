/* Memory that a signal handler may ask for. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

/** Zeroed, or NULL. Release it with munmap. */
static inline void *usp_map_zeros(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return memory == MAP_FAILED ? NULL : memory;
}
