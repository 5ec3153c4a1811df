/* Files from the servers in DEBUGINFOD_URLS, over libdebuginfod. */
#pragma once

#include <unspool/elf.h>

/** The path of a binary, or of its debug file, in the client's cache; NULL if no server has it. The caller frees it. */
char *usp_debuginfod_fetch(const struct usp_build_id *build_id, bool debug_file);
