/* The formats of input. Nothing else in this layer opens one by its name. */
#pragma once

#include "event/reader.h"
#include "perfdata/intake.h"

/** Ends with NULL. */
extern const struct usp_reader *const usp_readers[];

/** Opens a file, or "-", and finds its format. A failure names the file; if the format is not known, it is
 *  USP_E_CORRUPT and lists those that are. Also after a failure, the caller deinitialises the intake. */
enum usp_status usp_reader_find(const char *path, struct usp_intake *intake, const struct usp_reader **out,
				struct usp_error *err);

/** The format of a regular file, or NULL if it has none or cannot be read. `may_be_export` may be NULL. */
const struct usp_reader *usp_reader_of_file(const char *path, bool *may_be_export);

/** Writes the names of the formats, as a list in a sentence. */
void usp_list_formats(struct usp_buffer *out);
