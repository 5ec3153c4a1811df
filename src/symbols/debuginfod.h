/* Files from the servers in DEBUGINFOD_URLS, over libdebuginfod. */
#pragma once

#include <unspool/elf.h>

#include "base/error.h"

/** Gives the path of a binary, or of its debug file, in the client's cache. The caller frees it.
 *  USP_E_NOT_FOUND if no server has it. */
enum usp_status usp_debuginfod_fetch(const struct usp_build_id *build_id, bool debug_file, char **path,
				     struct usp_error *err);
