/* What a person should know before trusting a profile. */
#pragma once

#include "profile/profile.h"

/** Gives notices on other events, unless `all_events` is set, on losses, on cut stacks and on unnamed modules. */
void usp_profile_explain(const struct usp_profile *profile, bool all_events, const struct usp_notices *notices);

/** The stacks of the chosen events. It has no causes. */
struct usp_stack_health usp_profile_health(const struct usp_profile *profile);

/** For an event that could not sample the kernel. Says nothing if `cpu_time` is 0. */
void usp_explain_unseen_kernel(const char *event, uint64_t kernel_time, uint64_t cpu_time,
			       const struct usp_notices *notices);
