/* What lies behind <unspool/frames.h>. A public list is only a view of the frames that the one namer found, so the
 * library and the command cannot disagree about a name. */
#pragma once

#include <unspool/frames.h>

#include "event/frames.h"

/** It owns nothing. */
struct usp_frames {
	const struct usp_frame_table *table;
	const uint32_t *ids;
	size_t count;
	const uint32_t *origins;   // As in a usp_named_stack. NULL if the frames have no addresses.
	const uint64_t *addresses; // By origin.
	bool hides_lines;	   // Each frame stands for its whole function.
};

/** Names one stack at a time, with its lines. It allocates nothing until it is used. */
struct usp_namer {
	struct usp_frame_table table;
	struct usp_named_stack named;
	struct usp_frames frames;
};

void usp_namer_init(struct usp_namer *namer, struct usp_symbolizer *symbolizer);
void usp_namer_deinit(struct usp_namer *namer);

/** `shown` has the address to show for each of the stack's, and must last as long as the list is used. */
enum usp_status usp_namer_name(struct usp_namer *namer, const struct usp_stack *stack, const uint64_t *shown,
			       const struct usp_frames **out, struct usp_error *err);

/** For a public list of folders, which ends with NULL and may be NULL. */
struct usp_symbolizer_options usp_naming_options(const char *const *symfs, struct usp_notices notices);
