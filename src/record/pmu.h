/* The counting units that the kernel describes in sysfs. */
#pragma once

#include "record/event_spec.h"

#define USP_PMU_FOLDER "/sys/bus/event_source/devices"

/** Sets an event's attribute from terms such as `event=0x3c,umask=1,period=1000`, which it cuts up. With no `pmu`, only
 *  the terms that every event has are known. USP_E_NOT_FOUND if there is no such PMU. */
enum usp_status usp_pmu_configure(const char *pmu, char *terms, struct usp_event_spec *spec, struct usp_arena *arena,
				  struct usp_error *err);

/** The first PMU that has an event of this name, or NULL. */
const char *usp_pmu_with_event(const char *event, struct usp_arena *arena);

/** On a CPU with two kinds of core, points a generic hardware event at the PMU of one core. */
void usp_pmu_aim(struct perf_event_attr *attr, int cpu);
