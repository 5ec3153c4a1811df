/* What the two files behind <unspool/profile.h> share. */
#pragma once

#include "profile/profile.h"

/** Checks a caller's settings, which may be NULL, and turns them into ours. `title` may be NULL. The texts stay the
 *  caller's. */
enum usp_status usp_profile_options_from(const struct usp_profile_settings *settings, struct usp_profile_options *out,
					 const char **title, struct usp_error *err);
