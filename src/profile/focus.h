/* --focus and --ignore: keeps or drops a stack by the names of its functions. Each function is matched once. */
#pragma once

#include <regex.h>

#include "event/frames.h"

struct usp_name_pattern {
	char *text; // As it was typed. NULL if there is no pattern.
	regex_t expression;
};

/** All zero keeps every stack. */
struct usp_focus {
	struct usp_name_pattern focus, ignore;
	USP_VEC(uint8_t) matches; // By function.
};

/** Only stacks with a function that matches `focus`, and none that matches `ignore`, are kept. Each is an extended
 *  regular expression, or NULL. It also matches a name that holds its very text, so that a name can be pasted from a
 *  report. Also after a failure, the caller deinitialises *out. */
enum usp_status usp_focus_init(struct usp_focus *out, const char *focus, const char *ignore, struct usp_error *err);
void usp_focus_deinit(struct usp_focus *focus);

/** The stacks that were judged, by their weight. */
struct usp_judged {
	uint64_t all, kept;
	uint64_t doubtful, doubtful_kept; // Those whose missing frames might have changed the verdict.
};

/** Sets *kept, and adds the stack to `judged`. False when out of memory. */
USP_MUST_CHECK bool usp_focus_judge(struct usp_focus *focus, const struct usp_frame_table *table,
				    const usp_id_list *frames, uint64_t weight, struct usp_judged *judged, bool *kept);

/** Says if nothing was kept, and how much could not be judged. */
void usp_focus_explain(const struct usp_focus *focus, const struct usp_judged *judged,
		       const struct usp_notices *notices);
