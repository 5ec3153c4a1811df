/* What no output may take the place of, whether or not it is an input of the command in progress. */
#pragma once

#include "base/error.h"

/** USP_E_EXISTS if a file at `path`, or where that leads, would be among the files of a CTF trace, or replace a
 * program.
 */
enum usp_status usp_check_output_place(const char *path, struct usp_error *err);

/** USP_E_EXISTS if a new folder at `path` would lie within a CTF trace. */
enum usp_status usp_check_outside_trace(const char *path, struct usp_error *err);

/** USP_E_EXISTS if `path` leads to a recording of any form, or to a profile that we cannot have exported. */
enum usp_status usp_check_not_recording(const char *path, struct usp_error *err);
