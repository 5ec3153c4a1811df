/* The values of an option that may repeat. */
#pragma once

#include <stddef.h>

struct usp_word_list {
	const char *const *items;
	size_t count;
};
