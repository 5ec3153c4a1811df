/* C++ and Rust names, over libiberty. */
#pragma once

#include <stdbool.h>

/** NULL if the name is not mangled. The caller frees the result. `brief` keeps std::string and its like short. */
char *usp_demangle(const char *name, bool brief);
