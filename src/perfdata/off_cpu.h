/* The samples of `perf record --off-cpu`. Each is a wait, or a sum of waits, with only the user's frames.
 *
 * Up to Linux 6.15 perf sums all waits by thread and stack, and writes the sums last, with a made-up time. Since then
 * it writes long waits as they end. Both kinds then keep their thread, period and chain in the sample's raw data. */
#pragma once

#include "perfdata/attrs.h"
#include "symbols/space.h"

/** The made-up times count up from here. */
#define USP_PERF_TIME_OF_SUMS (UINT64_C(0xffffffff) << 32)

static inline bool usp_perf_is_off_cpu_event(const struct usp_perf_attr *attr)
{
	return attr->attr.config == PERF_COUNT_SW_BPF_OUTPUT && attr->attr.type == PERF_TYPE_SOFTWARE &&
	       attr->attr.config1 != USP_PERF_OFF_CPU_MARK && attr->name &&
	       usp_starts_with(attr->name, USP_PERF_OFF_CPU_EVENT);
}

/** Makes the fields of such a sample those of the thread that waited. False if its raw data is malformed. */
USP_MUST_CHECK bool usp_perf_off_cpu_unpack(struct usp_perf_sample *sample, bool big_endian,
					    struct usp_machine *machine);
