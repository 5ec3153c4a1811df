/* libtraceevent's parser trusts the kernel to have written its input: on other text it crashes, leaks or recurses
 * without end. A recording may hold anything, so the parser is given only what the grammar here accepts. */
#pragma once

#include <stddef.h>

/** How much of a tracepoint's `format` file is well-formed: all of it, all but its print format, or nothing.
 *  Blanks the attributes of its fields. */
size_t usp_format_screen(char *text);
