/* The runtimes that are known to keep a frame pointer in the code that they make, which has no unwind tables. */
#pragma once

#include "symbols/space.h"
#include "unwind/targets/offline.h"

/** Whether a mapping of a process is that of such a runtime. A JVM is one only while /proc shows its option. */
bool usp_runtime_keeps_frame_pointers(int32_t pid, const struct usp_mapping *mapping);

/** For walks within a space, on any thread. */
struct usp_frame_knowledge usp_space_frame_knowledge(const struct usp_space *space);
