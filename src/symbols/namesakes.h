/* Functions of one module that have the same name, as static ones may. A local one is marked with its source file,
 * as in "helper [parse.c]", and with a number where that is not enough: "helper [util.c #2]", or "helper [#2]". The
 * mark is part of the symbol's name, so recordings store it and every output agrees. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "symbols/symbol_table.h"

/** `file` is a path, or NULL or empty if unknown. `ordinal` counts from 1 among those with a file of that name. */
void usp_write_marked_name(struct usp_buffer *out, const char *name, const char *file, unsigned ordinal);

/** The length of a name without its mark, if it has one. */
size_t usp_unmarked_length(const char *name);

/** Marks the local candidates that share their name with one at another address. False when out of memory. */
USP_MUST_CHECK bool usp_mark_namesakes(usp_symbol_candidates *candidates, struct usp_arena *names);
