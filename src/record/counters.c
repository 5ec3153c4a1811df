#include "record/counters.h"

#include <sys/ioctl.h>

#include "record/perf_event.h"

static enum usp_status open_at(struct usp_counters *counters, struct usp_event_specs *specs,
			       const struct usp_subject *subject, int32_t tid, int cpu, struct usp_error *err)
{
	int leader = -1;
	USP_FOR_EACH(spec, &specs->list) {
		leader = spec->follows ? leader : -1;
		if (spec->cpus && cpu >= 0 && !usp_list_has(spec->cpus, cpu))
			continue;
		if (!usp_vec_reserve(&counters->opened, 1))
			return usp_fail_nomem(err);
		spec->attr.disabled = leader < 0;
		spec->attr.enable_on_exec = leader < 0 && usp_subject_is_workload(subject);
		int fd = usp_perf_event_open_for(spec, &spec->attr, subject, tid, cpu, leader);
		if (fd < 0 && errno != ESRCH && errno != EINVAL && !usp_perf_event_unsupported(errno))
			return usp_perf_event_explain(spec, subject, tid, err);
		if (fd >= 0)
			counters->opened.items[counters->opened.count++] =
				(struct usp_counter){ fd, spec - specs->list.items };
		leader = leader < 0 ? fd : leader;
	}
	return USP_OK;
}

enum usp_status usp_counters_open(struct usp_counters *counters, struct usp_event_specs *specs,
				  const struct usp_subject *subject, struct usp_error *err)
{
	USP_FOR_EACH(spec, &specs->list) {
		spec->attr.sample_period = spec->attr.freq = 0;
		spec->attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
		spec->attr.inherit = subject->inherit && !subject->system_wide;
	}
	USP_AUTO_VEC usp_number_list threads = { 0 };
	if (usp_subject_attaches(subject))
		USP_TRY(usp_subject_threads(subject, &threads, err));
	else if (!usp_vec_push(&threads, subject->system_wide ? -1 : subject->workload->pid))
		return usp_fail_nomem(err);
	bool by_cpu = subject->system_wide || subject->some_cpus;
	USP_FOR_EACH(tid, &threads)
		for (size_t i = 0; i < (by_cpu ? subject->cpus.count : 1); i++)
			USP_TRY(open_at(counters, specs, subject, *tid, by_cpu ? subject->cpus.items[i] : -1, err));
	USP_FOR_EACH(counter, &counters->opened)
		if (!usp_subject_is_workload(subject))
			ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
	return USP_OK;
}

void usp_counters_read(const struct usp_counters *counters, struct usp_count *counts, size_t event_count)
{
	memset(counts, 0, event_count * sizeof(*counts));
	USP_FOR_EACH(counter, &counters->opened) {
		uint64_t values[3];
		struct usp_count *count = &counts[counter->event];
		count->supported = true;
		if (read(counter->fd, values, sizeof(values)) != sizeof(values))
			continue;
		count->value += values[0];
		count->enabled_ns += values[1];
		count->running_ns += values[2];
	}
}

void usp_counters_deinit(struct usp_counters *counters)
{
	USP_FOR_EACH(counter, &counters->opened)
		close(counter->fd);
	usp_vec_deinit(&counters->opened);
}
