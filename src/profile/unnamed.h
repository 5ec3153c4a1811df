/* Tells which modules lack names, heaviest first, and how to get them. */
#pragma once

#include "profile/profile.h"

void usp_explain_unnamed_modules(const struct usp_profile *profile, const struct usp_notices *notices);
