/* Gets at a recording's bytes, wherever they are: in a file, compressed, or on a pipe. */
#pragma once

#include "perfdata/file.h"
#include "perfdata/intake.h"

/** Whether the bytes are the magic of a perf.data file, or the start of it. */
bool usp_perf_starts_recording(const uint8_t *start, size_t size);

/** Checks the magic, and sets the byte order, the mode and the first part. A part in pipe mode is ready to read. */
enum usp_status usp_perf_input_open(struct usp_perfdata *file, struct usp_intake *intake, struct usp_error *err);

/** Adds the parts of `perf record --threads`, which lie beside the first as data.0, data.1 and so on. */
enum usp_status usp_perf_input_add_parts(struct usp_perfdata *file, struct usp_error *err);

/** Whether replacing the path would destroy a recording: a file of either mode, plain or compressed, the folder of
 *  `perf record --threads`, or a part in one. It reads only regular files, and only their start. */
bool usp_perf_holds_recording(const char *path);
