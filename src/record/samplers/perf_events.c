#include "record/samplers/perf_events.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "record/events/perf_event.h"

enum {
	DEFAULT_FREQUENCY = 1000,
	// 64 of the largest samples. With the 8 MiB that a user may lock, two CPUs get it whole.
	DEFAULT_RING = 4 << 20,
	ALL_RINGS = 48 << 20, // What the default rings of many CPUs add up to.
	SMALLEST_DEFAULT_RING = 512 << 10,
	SMALLEST_RING = 32 << 10,
	FEWEST_SAMPLES = 4, // In a ring. Each takes the full stack size there, however little of it is used.
	MOST_SCANS = 16,
};

static void close_rings(struct usp_perf_events *events)
{
	USP_FOR_EACH(rings, &events->rings) {
		usp_ring_close(&rings->samples);
		usp_ring_close(&rings->tasks);
		usp_ring_close(&rings->switches);
	}
}

static size_t wanted_ring_size(const struct usp_sampling *sampling)
{
	size_t size = getpagesize();
	while (size < sampling->ring_bytes)
		size *= 2;
	if (sampling->ring_bytes)
		return size;
	size = sampling->frequency > 2 * DEFAULT_FREQUENCY || sampling->period ? 4 * DEFAULT_RING : DEFAULT_RING;
	while (size > SMALLEST_DEFAULT_RING && size * sampling->subject.cpus.count > ALL_RINGS)
		size /= 2;
	return size;
}

static size_t part_of_ring(size_t size, size_t divisor)
{
	size_t smallest = USP_MAX((size_t)SMALLEST_RING, (size_t)getpagesize());
	return USP_MAX(size / divisor, smallest);
}

static bool try_rings(struct usp_perf_events *events, const usp_number_list *cpus, const struct usp_subject *subject,
		      size_t size)
{
	size_t for_tasks = part_of_ring(size, 16), for_switches = part_of_ring(size, 32);
	for (size_t i = 0; i < cpus->count; i++) {
		struct usp_cpu_rings *rings = &events->rings.items[i];
		int cpu = cpus->items[i];
		if (!usp_ring_open(&rings->tasks, cpu, for_tasks, 1))
			return false;
		if (!usp_numbers_have(&subject->cpus, cpu))
			continue;
		if (!usp_ring_open(&rings->samples, cpu, size, size / 4))
			return false;
		if (!subject->system_wide && !usp_ring_open(&rings->switches, cpu, for_switches, for_switches / 2))
			return false;
	}
	return true;
}

/* Also settles the size of the stack copies, which must fit in the rings. */
static enum usp_status open_rings(struct usp_perf_events *events, struct usp_sampling *sampling,
				  const usp_number_list *cpus, struct usp_error *err)
{
	if (!usp_vec_extend_to(&events->rings, cpus->count))
		return usp_fail_nomem(err);
	size_t wanted = wanted_ring_size(sampling), size = wanted;
	while (!try_rings(events, cpus, &sampling->subject, size)) {
		int cause = errno;
		close_rings(events);
		USP_TRY(usp_perf_event_check(err));
		errno = cause;
		if ((cause != EPERM && cause != ENOMEM) || size <= SMALLEST_RING || size <= (size_t)getpagesize())
			return usp_fail_errno(err, "cannot lock memory for the sample buffers; raise 'ulimit -l' or "
						   "kernel.perf_event_mlock_kb, or use --sampler ptrace");
		size /= 2;
	}
	sampling->locked_bytes = size * sampling->subject.cpus.count;
	uint32_t asked = usp_align_up(sampling->stack_size ?: USP_LARGEST_STACK_COPY, 8);
	sampling->stack_size = USP_MIN(asked, size / FEWEST_SAMPLES - 8);
	bool smaller_stacks = sampling->unwinds && sampling->stack_size < asked;
	if (smaller_stacks || (size < wanted && sampling->ring_bytes))
		usp_notice(&sampling->notices, "the buffers are %zu KiB for each CPU, and stack copies %u bytes: %s",
			   size / 1024, sampling->stack_size,
			   size < wanted ? "no more memory can be locked; 'ulimit -l' raises that" : "-m is small");
	return USP_OK;
}

static void complete_attrs(struct usp_perf_events *events, struct usp_sampling *sampling)
{
	const struct usp_subject *subject = &sampling->subject;
	bool on_exec = usp_subject_is_workload(subject);
	uint64_t most = usp_kernel_setting("perf_event_max_sample_rate", INT32_MAX), asked = 0;
	USP_FOR_EACH(spec, &sampling->events.list) {
		struct perf_event_attr *attr = &spec->attr;
		usp_sampling_complete(sampling, attr, DEFAULT_FREQUENCY);
		if (attr->freq && attr->sample_freq > most) {
			asked = attr->sample_freq;
			attr->sample_freq = most;
		}
		attr->sample_stack_user = sampling->unwinds ? sampling->stack_size : 0;
		attr->read_format = PERF_FORMAT_LOST;
		attr->disabled = !spec->follows;
		attr->enable_on_exec = on_exec && !spec->follows && !sampling->start_paused;
	}
	if (asked)
		usp_notice(&sampling->notices,
			   "sampling at %" PRIu64 " Hz, not %" PRIu64 ": that is kernel.perf_event_max_sample_rate",
			   most, asked);
	struct perf_event_attr *tracking = &events->tracking;
	*tracking = (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_DUMMY,
					      .sample_period = 1,
					      .exclude_kernel = 1,
					      .exclude_hv = 1,
					      .mmap = 1,
					      .mmap2 = 1,
					      .mmap_data = sampling->keeps_stacks,
					      .build_id = 1,
					      .comm = 1,
					      .comm_exec = 1,
					      .task = 1,
					      .disabled = on_exec,
					      .enable_on_exec = on_exec };
	usp_sampling_complete(sampling, tracking, 0);
	tracking->sample_type = USP_SAMPLE_FIELDS;
	tracking->sample_regs_user = 0;
	events->switching = (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
						      .config = PERF_COUNT_SW_DUMMY,
						      .sample_period = 1,
						      .exclude_kernel = 1,
						      .exclude_hv = 1,
						      .context_switch = 1,
						      .disabled = 1,
						      .enable_on_exec = on_exec && !sampling->start_paused };
	usp_sampling_complete(sampling, &events->switching, 0);
	events->switching.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	events->switching.sample_regs_user = 0;
}

static enum usp_status keep(struct usp_perf_events *events, int fd, uint32_t index, const struct usp_perf_ring *ring,
			    struct usp_error *err)
{
	if (!usp_vec_push(&events->opened, (struct usp_opened_event){ fd, index })) {
		close(fd);
		return usp_fail_nomem(err);
	}
	uint64_t id;
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0 || ioctl(fd, PERF_EVENT_IOC_ID, &id) != 0)
		return usp_fail_errno(err, "cannot join an event to its buffer");
	return usp_map_set(&events->by_id, id, events->opened.count) ? USP_OK : usp_fail_nomem(err);
}

static enum usp_status watch_switches(struct usp_perf_events *events, const struct usp_subject *subject, int32_t tid,
				      int cpu, const struct usp_perf_ring *ring, struct usp_error *err)
{
	struct usp_event_spec spec = { .name = "for context switches" };
	int fd = usp_perf_event_open_for(&spec, &events->switching, subject, tid, cpu, -1);
	if (fd >= 0)
		return keep(events, fd, USP_SWITCHES_EVENT, ring, err);
	// Before Linux 4.3 there are no such records, and the processes' clocks must do.
	return errno == ESRCH || errno == EINVAL ? USP_OK : usp_perf_event_explain(&spec, subject, tid, err);
}

/* A thread that has just ended is no failure. */
static enum usp_status open_on_cpu(struct usp_perf_events *events, struct usp_sampling *sampling, int32_t tid, int cpu,
				   const struct usp_cpu_rings *rings, struct usp_error *err)
{
	const struct usp_subject *subject = &sampling->subject;
	int leader = -1;
	for (size_t i = 0; rings->samples.page && i < sampling->events.list.count; i++) {
		struct usp_event_spec *spec = &sampling->events.list.items[i];
		if (!spec->follows)
			leader = -1;
		if (spec->cpus && !usp_list_has(spec->cpus, cpu))
			continue;
		int fd = usp_perf_event_open_for(spec, &spec->attr, subject, tid, cpu, leader);
		if (fd < 0 && sampling->default_event && spec->attr.type == PERF_TYPE_HARDWARE &&
		    !events->opened.count) {
			spec->name = "cpu-clock";
			spec->core_count = 0;
			spec->attr.type = PERF_TYPE_SOFTWARE;
			spec->attr.config = PERF_COUNT_SW_CPU_CLOCK;
			fd = usp_perf_event_open_for(spec, &spec->attr, subject, tid, cpu, -1);
		}
		if (fd < 0)
			return errno == ESRCH ? USP_OK : usp_perf_event_explain(spec, subject, tid, err);
		if (leader < 0)
			leader = fd;
		USP_TRY(keep(events, fd, i, &rings->samples, err));
	}
	if (rings->switches.page && usp_sampling_clock(sampling))
		USP_TRY(watch_switches(events, subject, tid, cpu, &rings->switches, err));
	struct usp_event_spec spec = { .name = "for mappings and tasks" };
	int fd = usp_perf_event_open_for(&spec, &events->tracking, subject, tid, cpu, -1);
	if (fd < 0)
		return errno == ESRCH ? USP_OK : usp_perf_event_explain(&spec, subject, tid, err);
	return keep(events, fd, USP_TASKS_EVENT, &rings->tasks, err);
}

static enum usp_status open_for_task(struct usp_perf_events *events, struct usp_sampling *sampling, int32_t tid,
				     const usp_number_list *cpus, struct usp_error *err)
{
	for (size_t i = 0; i < cpus->count; i++)
		USP_TRY(open_on_cpu(events, sampling, tid, cpus->items[i], &events->rings.items[i], err));
	return USP_OK;
}

/* A thread inherits events only from a creator that has them already, so the list is read until it brings no news. */
static enum usp_status attach(struct usp_perf_events *events, struct usp_sampling *sampling,
			      const usp_number_list *cpus, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_map) struct usp_map known = { 0 };
	USP_AUTO_VEC usp_number_list threads = { 0 };
	for (size_t scan = 0, before = SIZE_MAX; scan < MOST_SCANS && known.count != before; scan++) {
		before = known.count;
		USP_TRY(usp_subject_threads(&sampling->subject, &threads, err));
		USP_FOR_EACH(tid, &threads) {
			if (usp_map_get(&known, *tid))
				continue;
			if (!usp_map_set(&known, *tid, 1))
				return usp_fail_nomem(err);
			USP_TRY(open_for_task(events, sampling, *tid, cpus, err));
		}
	}
	return events->opened.count ? USP_OK : usp_fail(err, USP_E_NOT_FOUND, "the process has ended");
}

enum usp_status usp_perf_events_open(struct usp_perf_events *events, struct usp_sampling *sampling,
				     struct usp_error *err)
{
	// A process maps its code on any CPU, whichever ones are sampled.
	USP_AUTO_VEC usp_number_list cpus = { 0 };
	USP_TRY(usp_online_cpus(&cpus, err));
	USP_TRY(open_rings(events, sampling, &cpus, err));
	complete_attrs(events, sampling);
	const struct usp_subject *subject = &sampling->subject;
	if (usp_subject_attaches(subject))
		return attach(events, sampling, &cpus, err);
	return open_for_task(events, sampling, subject->system_wide ? -1 : subject->workload->pid, &cpus, err);
}

void usp_perf_events_enable(const struct usp_perf_events *events, bool enabled)
{
	USP_FOR_EACH(event, &events->opened)
		if (event->index != USP_TASKS_EVENT)
			ioctl(event->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t usp_perf_events_lost(const struct usp_perf_events *events, const struct usp_sampling *sampling)
{
	uint64_t lost = 0, values[2];
	USP_FOR_EACH(event, &events->opened)
		if (event->index < sampling->events.list.count &&
		    (sampling->events.list.items[event->index].attr.read_format & PERF_FORMAT_LOST) &&
		    read(event->fd, values, sizeof(values)) == sizeof(values))
			lost += values[1];
	return lost;
}

bool usp_perf_events_hung_up(const struct usp_perf_events *events)
{
	USP_FOR_EACH(event, &events->opened) {
		struct pollfd state = { .fd = event->fd };
		if (event->index == USP_TASKS_EVENT && (poll(&state, 1, 0) != 1 || !(state.revents & POLLHUP)))
			return false;
	}
	return true;
}

void usp_perf_events_deinit(struct usp_perf_events *events)
{
	USP_FOR_EACH(event, &events->opened)
		close(event->fd);
	close_rings(events);
	usp_vec_deinit(&events->opened);
	usp_vec_deinit(&events->rings);
	usp_map_deinit(&events->by_id);
}
