#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>

enum {
	FIRST_BLOCK = 1024,
	LARGEST_BLOCK = 256 * 1024
};

struct usp_arena_block {
	struct usp_arena_block *next;
	_Alignas(8) char data[];
};

static char *add_block(struct usp_arena *arena, size_t size)
{
	struct usp_arena_block *block = calloc(1, sizeof(*block) + size);
	if (!block)
		return NULL;
	block->next = arena->blocks;
	arena->blocks = block;
	return block->data;
}

void *usp_arena_alloc(struct usp_arena *arena, size_t count, size_t item_size)
{
	size_t size;
	if (__builtin_mul_overflow(count, item_size, &size) || size > SIZE_MAX / 2)
		return NULL;
	size = usp_align_up(USP_MAX(size, 1), 8);
	if (size > arena->left) {
		size_t block_size = USP_MIN(USP_MAX(arena->block_size * 2, FIRST_BLOCK), LARGEST_BLOCK);
		if (size > block_size / 2)
			return add_block(arena, size);
		char *data = add_block(arena, block_size);
		if (!data)
			return NULL;
		arena->next = data;
		arena->left = arena->block_size = block_size;
	}
	arena->next += size;
	arena->left -= size;
	return arena->next - size;
}

void *usp_arena_copy(struct usp_arena *arena, const void *data, size_t size)
{
	char *copy = size < SIZE_MAX ? usp_arena_alloc(arena, size + 1, 1) : NULL;
	if (copy && size)
		memcpy(copy, data, size);
	return copy;
}

char *usp_arena_strdup(struct usp_arena *arena, const char *text)
{
	return usp_arena_copy(arena, text, strlen(text));
}

char *usp_arena_printf(struct usp_arena *arena, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *text;
	int length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		return NULL;
	char *copy = usp_arena_copy(arena, text, length);
	free(text);
	return copy;
}

void usp_arena_deinit(struct usp_arena *arena)
{
	for (struct usp_arena_block *block = arena->blocks, *next; block; block = next) {
		next = block->next;
		free(block);
	}
	*arena = (struct usp_arena){ 0 };
}
