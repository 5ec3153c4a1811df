/* ARM's exception tables, .ARM.exidx and .ARM.extab. They describe only the body of a function.
 * Safe in a signal handler. */
#pragma once

#include "unwind/tables/expression.h"
#include "unwind/tables/image.h"

/** A function's unwinding instructions: bytes `next` to `end` of `words`, each word read from its top. */
struct usp_exidx_entry {
	const uint8_t *words;
	uint32_t next, end;
	uint32_t function; // Where the first of the functions that share the entry starts.
};

/** False if no entry covers the address, or if it says that the function cannot be unwound. */
bool usp_exidx_find(const struct usp_image *image, struct usp_span index, uint64_t address,
		    struct usp_exidx_entry *out);

struct usp_rule usp_exidx_compile(struct usp_exidx_entry entry);

/** Recovers the caller's registers. Returns why it could not, or USP_END_UNKNOWN. */
enum usp_unwind_end usp_exidx_step(struct usp_exidx_entry entry, const struct usp_frame_inputs *inputs,
				   struct usp_registers *caller);
