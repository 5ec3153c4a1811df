/* A recording as a source of events: one for each sample. */
#pragma once

#include "event/source.h"

/** `path` is a file, "-", or the folder of a directory recording. */
enum usp_status usp_perfdata_source_open(const char *path, const struct usp_source_options *options,
					 struct usp_source **out, struct usp_error *err);
