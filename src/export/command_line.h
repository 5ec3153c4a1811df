/* Finds the recorded command within the command line of its recorder, for the title of an export.
 * An export gets passed around, and arguments hold passwords. So where there is doubt, an earlier word is taken for the
 * program, never a later one. */
#pragma once

#include "base/buffer.h"
#include "trace/trace.h"

/** Appends the name of the program that was recorded or, `with_arguments`, its whole command. If no input names one,
 * the name of the first input stands for it. */
void usp_default_title(const struct usp_trace *trace, bool with_arguments, struct usp_buffer *out);
