/* Says which file, and which build of it, a mapping of this process's code is. Safe in a signal handler, but changes
 * errno. */
#pragma once

#include "tracer/definitions.h"
#include "unwind/tables/image.h"
#include "unwind/targets/maps.h"

/** Defines the module of a line of /proc/self/maps. `loaded` is the image that the loader has there, or NULL.
 *  False, with errno set, if the stream cannot grow. */
bool usp_define_mapping(struct usp_packets *packets, const struct usp_maps_line *line, const struct usp_image *loaded);

/** For a loaded library that has no build id: a hash that another, which later takes its place, is unlikely to have.
 *  It is quick, and leaves errno alone. */
uint64_t usp_tag_of_library(const struct usp_image *loaded);
