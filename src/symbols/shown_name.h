/* A stored name as people are shown it. */
#pragma once

#include "base/buffer.h"

/** Appends the name demangled, without its version, and with [linker] for Android's __dl_. */
void usp_write_shown_name(struct usp_buffer *out, const char *name, bool as_addr2line);
