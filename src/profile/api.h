/* What the two files behind <unspool/profile.h> share. */
#pragma once

#include "profile/profile.h"

/** Checks a caller's settings, which may be NULL, and turns them into ours. The texts stay the
 *  caller's. */
enum usp_status usp_profile_options_from(const struct usp_profile_settings *settings, struct usp_profile_options *out,
					 const char **title, struct usp_error *err);

/** A profile as it stands, with only the events of the type that it shows. */
struct usp_shown_profile {
	struct usp_profile profile; // Its buckets are its own, and the rest is borrowed until the next event is added.
};

/** `out` starts as all zero. Also after a failure, the caller deinitialises it. */
enum usp_status usp_profile_show(struct usp_profile *profile, struct usp_shown_profile *out, struct usp_error *err);
void usp_shown_profile_deinit(struct usp_shown_profile *shown);
