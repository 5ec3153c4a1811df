/* The folders that the user gave for a recording's files, for those who look for a file that is no module. */
#pragma once

#include "symbols/module.h"

/** NULL past the last. */
const char *usp_symbolizer_symfs(const struct usp_symbolizer *symbolizer, size_t index);
