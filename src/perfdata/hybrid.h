/* A CPU with several kinds of core has a PMU for each, and perf records an event once for each PMU, as in
 * cpu_core/cycles/ and cpu_atom/cycles/. Each has only part of the samples, so a profile is of their sum. */
#pragma once

#include "perfdata/file.h"

/** Sets `summed_name` in each event that differs from another only in its core PMU. The events have their names.
 *  False when out of memory. */
USP_MUST_CHECK bool usp_perf_unite_core_events(struct usp_perfdata *file);
