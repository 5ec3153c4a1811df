/* Where tracefs is mounted. */
#pragma once

#include "base/error.h"

/** The folder where tracefs is mounted. */
enum usp_status usp_tracefs_folder(const char **out, struct usp_error *err);
