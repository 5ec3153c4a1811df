/* The options of the commands that sum events into a profile. */
#pragma once

#include "cli/command.h"
#include "profile/profile.h"

extern const struct cli_option cli_profile_option_table[];

/** What they asked for, with progress shown. */
extern struct usp_profile_options cli_profile_options;
