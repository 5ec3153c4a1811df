/* Memory straight from the kernel: unlike malloc, this is safe in a signal handler. */
#pragma once

#include <sys/mman.h>

#include "base/util.h"

/* The page sizes of the supported machines. */
#define USP_MIN_PAGE ((uintptr_t)4096)
#define USP_MAX_PAGE ((uintptr_t)65536)

/** Zeroed, and costs nothing until it is touched. NULL when out of memory. Keeps errno. */
static inline void *usp_pages_alloc(size_t size)
{
	int saved = errno;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	errno = saved;
	return pages == MAP_FAILED ? NULL : pages;
}

/** Accepts NULL. */
static inline void usp_pages_free(const void *pages, size_t size)
{
	if (pages)
		munmap((void *)pages, size);
}
