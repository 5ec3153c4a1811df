/* The sampler on perf_event_open. Its thread does nothing but move records out of the rings, so that they never fill.
 */
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "perfdata/tasks.h"
#include "record/perf_events.h"
#include "record/snapshot.h"

enum {
	LONGEST_SLEEP_MS = 100,
	BATCH_NS = 80000000, // Samples are unwound in batches, which keeps the unwinder's caches warm.
	BATCH_BYTES = 2 << 20,
	// From when the kernel stamps a record to when it is in the ring, on a virtual CPU that stalls.
	LAG_NS = 20000000,
};

struct perf_sampler {
	struct usp_sampler base;
	struct usp_sampling *sampling;
	struct usp_perf_events events;
	USP_VEC(struct pollfd) waits;
	int stop_fd, child_fd;
	pthread_t thread;
	bool started;
	atomic_bool released; // The command has passed its exec, and its end is now the thread's to see.

	/* The thread's own. */
	bool in_tasks_ring;
	size_t unsettled_bytes; // A mapping or a task counts as a whole batch.
	uint64_t lost;
	struct usp_map sources; // Thread, CPU and event to the id whose samples we take.
};

static uint64_t source_key(int32_t tid, uint32_t cpu, uint32_t index)
{
	return (uint64_t)tid << 32 | cpu << 16 | index;
}

/* A thread that was born while we attached can have both an inherited event and one of its own. The first to give a
 * sample is the one that counts. */
static bool is_duplicate(struct perf_sampler *sampler, const struct usp_perf_sample *sample, uint32_t index)
{
	if (!usp_subject_attaches(&sampler->sampling->subject))
		return false;
	uint64_t key = source_key(sample->tid, sample->cpu, index), source = usp_map_get(&sampler->sources, key);
	if (source)
		return source != sample->id;
	return !usp_map_set(&sampler->sources, key, sample->id);
}

static void forget_sources(struct perf_sampler *sampler, const struct usp_perf_record *exit)
{
	int32_t tid = usp_perf_task_parse(exit).tid;
	USP_FOR_EACH(cpu, &sampler->sampling->subject.cpus)
		for (size_t index = 0; index < sampler->sampling->events.list.count; index++)
			usp_map_remove(&sampler->sources, source_key(tid, *cpu, index));
}

/* It is written anew, which leaves out the part of the stack copy that holds nothing. */
static void put_sample(struct perf_sampler *sampler, const struct usp_perf_record *record)
{
	uint64_t place = usp_map_get(&sampler->events.by_id, usp_perf_record_id(&sampler->events.tracking, record));
	uint32_t index = place ? sampler->events.opened.items[place - 1].index : USP_NO_ID;
	if (index >= sampler->sampling->events.list.count)
		return;
	const struct perf_event_attr *attr = &sampler->sampling->events.list.items[index].attr;
	struct usp_perf_sample sample;
	if (!usp_perf_sample_parse(attr, record, &sample) || is_duplicate(sampler, &sample, index))
		return;
	sample.id = index + 1;
	struct usp_buffer copy = { 0 };
	usp_buffer_reserve(&copy, usp_perf_sample_size(attr, &sample));
	usp_perf_encode_sample(&copy, attr, &sample);
	sampler->unsettled_bytes += copy.count;
	usp_inbox_put(&sampler->sampling->inbox, &copy, sample.time);
}

static void put_lost(struct perf_sampler *sampler, uint64_t count, uint64_t time)
{
	struct usp_perf_origin origin = usp_sampling_origin(-1, -1, time);
	origin.id = !sampler->in_tasks_ring;
	sampler->lost += sampler->in_tasks_ring ? 0 : count;
	struct usp_buffer record = { 0 };
	usp_perf_encode_lost(&record, &origin, count);
	usp_inbox_put(&sampler->sampling->inbox, &record, time);
}

static void take_record(void *context, const struct usp_perf_record *record)
{
	struct perf_sampler *sampler = context;
	uint64_t time = 0;
	usp_perf_record_time(&sampler->events.tracking, record, &time);
	struct usp_cursor cur = usp_perf_record_body(record);
	if (record->type == PERF_RECORD_SAMPLE) {
		put_sample(sampler, record);
	} else if (record->type == PERF_RECORD_LOST) {
		usp_cursor_u64(&cur); // The event's id.
		put_lost(sampler, usp_cursor_u64(&cur), time);
	} else {
		if (record->type == PERF_RECORD_EXIT && sampler->sources.count)
			forget_sources(sampler, record);
		struct usp_buffer copy = { 0 };
		usp_buffer_append(&copy, record->data, record->size);
		sampler->unsettled_bytes += BATCH_BYTES;
		usp_inbox_put(&sampler->sampling->inbox, &copy, time);
	}
}

static void drain(struct perf_sampler *sampler)
{
	sampler->in_tasks_ring = false;
	USP_FOR_EACH(rings, &sampler->events.rings)
		if (rings->samples.page)
			usp_ring_drain(&rings->samples, take_record, sampler);
	sampler->in_tasks_ring = true;
	USP_FOR_EACH(rings, &sampler->events.rings)
		usp_ring_drain(&rings->tasks, take_record, sampler);
	sampler->in_tasks_ring = false;
}

static bool has_ended(struct perf_sampler *sampler)
{
	const struct usp_subject *subject = &sampler->sampling->subject;
	if (subject->workload)
		return sampler->released && usp_workload_wait(subject->workload, false);
	return usp_subject_attaches(subject) && usp_perf_events_hung_up(&sampler->events);
}

static void *run(void *argument)
{
	struct perf_sampler *sampler = argument;
	usp_thread_hasten();
	uint64_t due = 0;
	for (bool ended = false; !ended && !sampler->waits.items[0].revents;) {
		poll(sampler->waits.items, sampler->waits.count, LONGEST_SLEEP_MS);
		uint64_t now = usp_now();
		ended = has_ended(sampler);
		drain(sampler);
		if (now < due && sampler->unsettled_bytes < BATCH_BYTES)
			continue;
		usp_inbox_settle(&sampler->sampling->inbox, now - LAG_NS);
		sampler->unsettled_bytes = 0;
		due = now + BATCH_NS;
	}
	usp_inbox_close(&sampler->sampling->inbox);
	return NULL;
}

static bool wait_on(struct perf_sampler *sampler, int fd)
{
	return usp_vec_push(&sampler->waits, (struct pollfd){ .fd = fd, .events = POLLIN });
}

static enum usp_status start(struct usp_sampler *base, struct usp_error *err)
{
	struct perf_sampler *sampler = (struct perf_sampler *)base;
	struct usp_sampling *sampling = sampler->sampling;
	struct usp_workload *workload = sampling->subject.workload;
	sampler->child_fd = workload ? usp_workload_watch(workload) : -1;
	sampler->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (sampler->stop_fd < 0)
		return usp_fail_errno(err, "cannot create an eventfd");
	bool had_memory = wait_on(sampler, sampler->stop_fd) && wait_on(sampler, sampler->child_fd);
	USP_FOR_EACH(rings, &sampler->events.rings)
		had_memory = had_memory && wait_on(sampler, rings->tasks.fd) &&
			     wait_on(sampler, rings->samples.page ? rings->samples.fd : -1);
	if (!had_memory)
		return usp_fail_nomem(err);
	// Mappings have been reported since the events were opened, so none can fall between those and this.
	if (!usp_subject_is_workload(&sampling->subject))
		USP_TRY(usp_snapshot_target(&sampling->inbox, &sampling->subject, usp_now(), err));
	USP_TRY(usp_thread_start(&sampler->thread, run, sampler, err));
	sampler->started = true;
	if (!usp_subject_is_workload(&sampling->subject) && !sampling->start_paused)
		usp_perf_events_enable(&sampler->events, true);
	if (workload)
		USP_TRY(usp_workload_release(workload, err));
	sampler->released = true;
	return USP_OK;
}

static void pause_sampling(struct usp_sampler *base, bool paused)
{
	usp_perf_events_enable(&((struct perf_sampler *)base)->events, !paused);
}

static void destroy(struct usp_sampler *base)
{
	struct perf_sampler *sampler = (struct perf_sampler *)base;
	if (sampler->started) {
		usp_perf_events_enable(&sampler->events, false);
		eventfd_write(sampler->stop_fd, 1);
		pthread_join(sampler->thread, NULL);
		drain(sampler);
		// The kernel reports a loss only ahead of a later record.
		uint64_t lost = usp_perf_events_lost(&sampler->events, sampler->sampling);
		if (lost > sampler->lost)
			put_lost(sampler, lost - sampler->lost, usp_now());
	}
	usp_perf_events_deinit(&sampler->events);
	usp_vec_deinit(&sampler->waits);
	usp_map_deinit(&sampler->sources);
	usp_close_slot(&sampler->stop_fd);
	usp_close_slot(&sampler->child_fd);
	free(sampler);
}

enum usp_status usp_perf_sampler_create(struct usp_sampling *sampling, struct usp_sampler **out, struct usp_error *err)
{
	static const struct usp_sampler_ops ops = { start, pause_sampling, destroy };
	struct perf_sampler *sampler = malloc(sizeof(*sampler));
	if (!sampler)
		return usp_fail_nomem(err);
	*sampler = (struct perf_sampler){ .base.ops = &ops, .sampling = sampling, .stop_fd = -1, .child_fd = -1 };
	enum usp_status status = usp_perf_events_open(&sampler->events, sampling, err);
	if (status == USP_OK)
		*out = &sampler->base;
	else
		destroy(&sampler->base);
	return status;
}
