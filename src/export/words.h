/* Names and quantities as people read them. Each function appends to `out`. */
#pragma once

#include "base/buffer.h"

/** A weight with its unit, such as "1.52 s" or "3.1 G cycles". */
void usp_words_quantity(struct usp_buffer *out, uint64_t weight, const char *unit);

/** A printable form of a name in at most `width` columns; 0 is no limit. A C++ name loses its innermost template
 *  arguments first, then its parameters, and only then its outer scopes or its middle. Returns the columns used. */
size_t usp_words_fit(struct usp_buffer *out, const char *name, size_t width);

/** A quoted CSV field that a spreadsheet takes as text, never as a formula. */
void usp_words_csv(struct usp_buffer *out, const char *text);

/** Text for an XML or HTML element or attribute. */
void usp_words_xml(struct usp_buffer *out, const char *text);
