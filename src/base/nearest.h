/* The names that a mistyped one most likely meant. */
#pragma once

#include "base/buffer.h"

struct usp_nearest {
	const char *typed;
	struct {
		const char *name;
		size_t distance;
	} best[3];
};

/** `name` must outlive the search. */
void usp_nearest_offer(struct usp_nearest *nearest, const char *name);
/** "; nearest: a, b, c", or "" if nothing was offered. The text is in `out`. */
const char *usp_nearest_text(const struct usp_nearest *nearest, struct usp_buffer *out);
/** The nearest name if only about a quarter of the letters differ, or else NULL. */
const char *usp_nearest_likely(const struct usp_nearest *nearest);
