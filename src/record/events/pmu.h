/* The counting units that the kernel describes in sysfs. */
#pragma once

#include "record/events/event_spec.h"

#define USP_PMU_FOLDER "/sys/bus/event_source/devices"

/** Sets an event's attribute from terms such as `event=0x3c,umask=1,period=1000`, which it cuts up. With no `pmu`, only
 *  the terms that every event has are known. USP_E_NOT_FOUND if there is no such PMU. */
enum usp_status usp_pmu_configure(const char *pmu, char *terms, struct usp_event_spec *spec, struct usp_arena *arena,
				  struct usp_error *err);

/** Sets an event from the first PMU that lists this name and, if that is one of a hybrid CPU's, from the others that
 * do. USP_E_NOT_FOUND if there is none. */
enum usp_status usp_pmu_find_event(const char *event, struct usp_event_spec *spec, struct usp_arena *arena,
				   struct usp_error *err);

/** On a hybrid CPU, gives a generic hardware event or a raw code its form for each kind of core. */
enum usp_status usp_pmu_spread(struct usp_event_spec *spec, struct usp_arena *arena, struct usp_error *err);

/** Points an attribute at the PMU of one CPU. False, with no change, unless the CPU is a hybrid one. */
bool usp_pmu_aim(const struct usp_event_spec *spec, int cpu, struct perf_event_attr *attr);
