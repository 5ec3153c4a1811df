/* Many small allocations that are released together. All zero is empty. A NULL result means no memory. */
#pragma once

#include "base/error.h"
#include "base/util.h"

struct usp_arena {
	struct usp_arena_block *blocks;
	char *next;
	size_t left, block_size;
};

/** Zeroed room for `count` items, aligned to 8 bytes. */
void *usp_arena_alloc(struct usp_arena *arena, size_t count, size_t item_size);
/** A copy of `size` bytes, with a NUL after it. */
void *usp_arena_copy(struct usp_arena *arena, const void *data, size_t size);
char *usp_arena_strdup(struct usp_arena *arena, const char *text);
USP_PRINTF(2) char *usp_arena_printf(struct usp_arena *arena, const char *format, ...);
void usp_arena_deinit(struct usp_arena *arena);
