/* Code that a program has copied onto huge pages, or other memory of its own, at the address where it was loaded.
 * The kernel then calls it anonymous. But a library may also have been unloaded, and its place given to a JIT compiler,
 * so the bytes are compared with the file's. */
#pragma once

#include "symbols/process.h"

/** For a mapping that is being visited: whether it holds code of a file that is mapped beside it. `out` is then the
 *  mapping of that file which it stands for. It maps no file, so any thread may call it. */
bool usp_process_find_moved_code(int32_t pid, const struct usp_process_mapping *mapping,
				 struct usp_process_mapping *out);

/** For memory without an ELF file that is mapped over some of `space`: if it holds the code that was there, `mapping`
 *  becomes that part of the earlier one. `pid` is 0 for a process of the past. If its memory cannot be compared, only
 *  the code of the program itself, which is never unloaded, is taken to have stayed. */
void usp_space_keep_moved_code(const struct usp_space *space, int32_t pid, struct usp_mapping *mapping);
