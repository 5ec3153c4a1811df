/* Gives the unwinder the tables of an address space's modules. Each module's is built once. */
#pragma once

#include "symbols/space.h"
#include "unwind/offline.h"

/** Any thread may call it, with a space that it holds. `space` may be NULL. */
struct usp_code usp_space_find_code(const struct usp_space *space, uint64_t address);
