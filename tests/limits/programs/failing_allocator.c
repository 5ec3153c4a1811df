// Preloaded: fails the allocation or mapping whose number is in FAIL_AT. Without that, it says how many there were.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unwind.h>

static bool started;
static long fail_at;
static atomic_long count;

__attribute__((constructor)) static void start(void)
{
	const char *number = getenv("FAIL_AT");
	fail_at = number ? strtol(number, NULL, 10) : 0;
	started = true;
}

__attribute__((destructor)) static void finish(void)
{
	if (!fail_at)
		fprintf(stderr, "allocations: %ld\n", (long)count);
}

// These crash, exit, or drop what they were parsing, when an allocation fails.
static _Unwind_Reason_Code find_careless_library(struct _Unwind_Context *frame, void *found)
{
	static const char *const names[] = { "libjson-c", "libtraceevent", "libdw" };
	Dl_info place;
	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		*(bool *)found |= dladdr((void *)_Unwind_GetIP(frame), &place) && strstr(place.dli_fname, names[i]);
	return _URC_NO_REASON;
}

static bool fails(void)
{
	if (!started || ++count != fail_at)
		return false;
	bool spared = false;
	_Unwind_Backtrace(find_careless_library, &spared);
	errno = spared ? errno : ENOMEM;
	return !spared;
}

#define NEXT(function)                                      \
	({                                                  \
		static __typeof__(function) *next;          \
		next = next ?: dlsym(RTLD_NEXT, #function); \
	})

void *malloc(size_t size)
{
	return fails() ? NULL : NEXT(malloc)(size);
}

void *calloc(size_t nmemb, size_t size)
{
	return fails() ? NULL : NEXT(calloc)(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	return fails() ? NULL : NEXT(realloc)(ptr, size);
}

void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
	return fails() ? MAP_FAILED : NEXT(mmap64)(addr, len, prot, flags, fd, offset);
}
