/* Writes out the files that a recording embeds. */
#pragma once

#include "perfdata/file.h"

/** Each goes below `folder`, at its own path, so that the folder serves as a --symfs. A path cannot lead out of the
 *  folder, and a file that is there already is left alone: if it differs, ours gets a number after its name. */
enum usp_status usp_perfdata_extract(const struct usp_perfdata *file, const char *folder, struct usp_error *err);
