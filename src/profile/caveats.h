/* What a person should know before trusting a profile. */
#pragma once

#include "profile/profile.h"

/** Gives notices on other events, if `all_events` was not set, on losses, on cut stacks and on modules without names.
 */
void usp_profile_explain(const struct usp_profile *profile, bool all_events, const struct usp_notices *notices);

/** The stacks of the chosen events. It has no causes. */
struct usp_stack_health usp_profile_health(const struct usp_profile *profile);
