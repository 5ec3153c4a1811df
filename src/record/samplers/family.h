/* The CPU time of the subject's processes together with the children that they reap. That alone has the exits of
 * children which are gone before their clocks can be read. It may be too low, but never holds time that is not the
 * subject's. */
#pragma once

#include "record/process/cpu_time.h"
#include "record/process/subject.h"

/** All zero counts nothing. */
struct usp_family {
	const struct usp_subject *subject;
	struct usp_cpu_time start;
	usp_number_list strangers; // Children from before we attached, which are not sampled.
};

/** Counts from now on. With `is_new`, the command has not started anything yet. */
void usp_family_restart(struct usp_family *family, const struct usp_subject *subject, bool is_new);

/** What was spent since then. False once that cannot be told. */
bool usp_family_read(const struct usp_family *family, struct usp_cpu_time *out);

void usp_family_deinit(struct usp_family *family);
