#include "record/events/counters.h"

#include <sys/ioctl.h>

#include "base/table.h"
#include "record/events/perf_event.h"

#define READ_FORMAT (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

struct reading {
	uint64_t value, enabled_ns, running_ns;
};

/* Where counters are being opened. */
struct site {
	const struct usp_subject *subject;
	int32_t tid;
	int cpu;
	uint32_t clock; // As in struct usp_counter, once one is open.
};

static enum usp_status open_clock(struct usp_counters *counters, struct site *site, struct usp_error *err)
{
	if (site->clock || site->tid < 0 || site->cpu < 0)
		return USP_OK;
	if (!usp_vec_reserve(&counters->clocks, 1))
		return usp_fail_nomem(err);
	struct usp_event_spec spec = { .name = "task-clock",
				       .attr = { .type = PERF_TYPE_SOFTWARE,
						 .config = PERF_COUNT_SW_TASK_CLOCK,
						 .read_format = READ_FORMAT,
						 .disabled = 1,
						 .inherit = site->subject->inherit,
						 .enable_on_exec = usp_subject_is_workload(site->subject) } };
	int fd = usp_perf_event_open_for(&spec, &spec.attr, site->subject, site->tid, site->cpu, -1);
	if (fd < 0)
		return errno == ESRCH ? USP_OK : usp_perf_event_explain(&spec, site->subject, site->tid, err);
	counters->clocks.items[counters->clocks.count++] = (struct usp_cpu_clock){ .fd = fd };
	site->clock = counters->clocks.count;
	return USP_OK;
}

static size_t end_of_group(const struct usp_event_specs *specs, size_t first)
{
	size_t end = first + 1;
	while (end < specs->list.count && specs->list.items[end].follows)
		end++;
	return end;
}

/* A counter for any CPU would count on one kind of core only. */
static bool is_bound_to_cpus(const struct usp_event_specs *specs, size_t first, const struct usp_subject *subject)
{
	for (size_t i = first; i < end_of_group(specs, first); i++)
		if (specs->list.items[i].core_count || specs->list.items[i].cpus)
			return true;
	return subject->system_wide || subject->some_cpus;
}

static enum usp_status open_group(struct usp_counters *counters, struct usp_event_specs *specs, size_t first,
				  struct site *site, struct usp_error *err)
{
	int leader = -1;
	for (size_t i = first, end = end_of_group(specs, first); i < end; i++) {
		struct usp_event_spec *spec = &specs->list.items[i];
		if (spec->cpus && !usp_list_has(spec->cpus, site->cpu))
			continue;
		if (!usp_vec_reserve(&counters->opened, 1))
			return usp_fail_nomem(err);
		USP_TRY(open_clock(counters, site, err));
		spec->attr.disabled = leader < 0;
		spec->attr.enable_on_exec = leader < 0 && usp_subject_is_workload(site->subject);
		int fd = usp_perf_event_open_for(spec, &spec->attr, site->subject, site->tid, site->cpu, leader);
		if (fd < 0 && errno != ESRCH && errno != EINVAL && !usp_perf_event_unsupported(errno))
			return usp_perf_event_explain(spec, site->subject, site->tid, err);
		if (fd < 0) {
			spec->on_some_cores |= spec->core_count && errno != ESRCH;
			continue;
		}
		counters->opened.items[counters->opened.count++] = (struct usp_counter){ fd, i, site->clock };
		if (leader < 0)
			leader = fd;
	}
	return USP_OK;
}

static enum usp_status open_at(struct usp_counters *counters, struct usp_event_specs *specs, struct site site,
			       struct usp_error *err)
{
	for (size_t first = 0; first < specs->list.count; first = end_of_group(specs, first))
		if (is_bound_to_cpus(specs, first, site.subject) == (site.cpu >= 0))
			USP_TRY(open_group(counters, specs, first, &site, err));
	return USP_OK;
}

static enum usp_status open_for_thread(struct usp_counters *counters, struct usp_event_specs *specs,
				       const struct usp_subject *subject, int32_t tid, struct usp_error *err)
{
	USP_TRY(open_at(counters, specs, (struct site){ .subject = subject, .tid = tid, .cpu = -1 }, err));
	USP_FOR_EACH(cpu, &subject->cpus)
		USP_TRY(open_at(counters, specs, (struct site){ .subject = subject, .tid = tid, .cpu = *cpu }, err));
	return USP_OK;
}

enum usp_status usp_counters_open(struct usp_counters *counters, struct usp_event_specs *specs,
				  const struct usp_subject *subject, struct usp_error *err)
{
	USP_FOR_EACH(spec, &specs->list) {
		spec->attr.sample_period = spec->attr.freq = 0;
		spec->attr.read_format = READ_FORMAT;
		spec->attr.inherit = subject->inherit && !subject->system_wide;
	}
	USP_AUTO_VEC usp_number_list threads = { 0 };
	if (usp_subject_attaches(subject))
		USP_TRY(usp_subject_threads(subject, &threads, err));
	else if (!usp_vec_push(&threads, subject->system_wide ? -1 : subject->workload->pid))
		return usp_fail_nomem(err);
	USP_AUTO_DEINIT(usp_map) struct usp_map known = { 0 }; // -p and -t may both name a thread.
	USP_FOR_EACH(tid, &threads) {
		if (usp_map_get(&known, *tid))
			continue;
		if (!usp_map_set(&known, *tid, 1))
			return usp_fail_nomem(err);
		USP_TRY(open_for_thread(counters, specs, subject, *tid, err));
	}
	if (usp_subject_is_workload(subject))
		return USP_OK;
	// The clocks start last and are read first, so that they run no longer than a counter that was never put aside.
	USP_FOR_EACH(counter, &counters->opened)
		ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
	USP_FOR_EACH(clock, &counters->clocks)
		ioctl(clock->fd, PERF_EVENT_IOC_ENABLE, 0);
	return USP_OK;
}

void usp_counters_read(struct usp_counters *counters, struct usp_count *counts, size_t event_count)
{
	memset(counts, 0, event_count * sizeof(*counts));
	struct reading reading;
	USP_FOR_EACH(clock, &counters->clocks)
		if (read(clock->fd, &reading, sizeof(reading)) == sizeof(reading))
			clock->running_ns = reading.running_ns;
	USP_FOR_EACH(counter, &counters->opened) {
		struct usp_count *count = &counts[counter->event];
		count->supported = true;
		if (read(counter->fd, &reading, sizeof(reading)) != sizeof(reading))
			continue;
		if (counter->clock)
			reading.enabled_ns =
				USP_MAX(counters->clocks.items[counter->clock - 1].running_ns, reading.running_ns);
		count->value += reading.value;
		count->enabled_ns += reading.enabled_ns;
		count->running_ns += reading.running_ns;
	}
}

void usp_counters_deinit(struct usp_counters *counters)
{
	USP_FOR_EACH(counter, &counters->opened)
		close(counter->fd);
	USP_FOR_EACH(clock, &counters->clocks)
		close(clock->fd);
	usp_vec_deinit(&counters->opened);
	usp_vec_deinit(&counters->clocks);
}
