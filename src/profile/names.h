/* The parts of a function's name. */
#pragma once

#include <stddef.h>

/** Its length without a C++ or Java function's parameters. */
size_t usp_name_bare_length(const char *name);

/** Its length without what differs between builds: the marks of a compiler's clones, and Rust's hash. */
size_t usp_name_stable_length(const char *name);
