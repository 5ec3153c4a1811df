/* The readers of other tools' profiles. Each has a file of its own here, and a row in trace/readers.c. */
#pragma once

#include "event/reader.h"

extern const struct usp_reader usp_pprof_reader, usp_folded_reader, usp_speedscope_reader, usp_cpuprofile_reader;

/** For JSON that shows its format only after the probes' reach, or has none that is known. */
extern const struct usp_reader usp_json_reader;
