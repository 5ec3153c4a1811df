/* perf_event_open, for samplers and counters alike. */
#pragma once

#include "record/events/event_spec.h"
#include "record/process/subject.h"

/** A descriptor, or -1 with errno set. */
int usp_perf_event_open(struct perf_event_attr *attr, int pid, int cpu, int group, unsigned long flags);

/** Opens an event for a thread of the subject, or for all of it if that is whole CPUs. What the kernel will not have,
 * and the event can do without, is taken out of `attr`: the kernel's side unless the spec insists, precision, and
 * features of newer kernels. Returns as usp_perf_event_open. */
int usp_perf_event_open_for(const struct usp_event_spec *spec, struct perf_event_attr *attr,
			    const struct usp_subject *subject, int32_t tid, int cpu, int group);

/** Whether errno says that the machine has no such counter. */
bool usp_perf_event_unsupported(int cause);

/** The cause and the remedy, by errno, after an event could not be opened. */
enum usp_status usp_perf_event_explain(const struct usp_event_spec *spec, const struct usp_subject *subject,
				       int32_t tid, struct usp_error *err);

/** USP_OK if this process may use perf_event_open at all; otherwise the cause and the remedy. */
enum usp_status usp_perf_event_check(struct usp_error *err);
