/* An ELF file put together from a process's memory. Only root can open a library that was deleted or replaced since it
 * was mapped, but whoever may trace the process can read what it loaded: code, unwind tables and dynamic symbols. */
#pragma once

#include "base/buffer.h"

/** Rebuilds, in an empty buffer, the file that a thread has mapped at `address`. It holds none of the program's
 *  variables. False if the memory is closed to us, or holds no ELF file of this host's word size, or
 *  that of another `inode`, which may be 0 if unknown. */
bool usp_memory_image_read(int32_t tid, uint64_t address, uint64_t inode, struct usp_buffer *out);
