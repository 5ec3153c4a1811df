#include "tracer/writer.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "tracer/losses.h"
#include "tracer/memory.h"

enum {
	NAMING_INTERVAL = 100 * 1000 * 1000, // A thread may change its name.
};

static void join_folder(struct usp_writer *writer, struct usp_packets *packets)
{
	packets->among_workers = writer->folder->among_workers;
	packets->seat = writer->seat.ring ? &writer->seat : NULL;
}

struct usp_writer *usp_writer_create(struct usp_folder *folder)
{
	struct usp_writer *writer = usp_map_zeros(sizeof(*writer));
	if (!writer)
		return NULL;
	writer->serial = folder->serial;
	writer->folder = folder;
	writer->ticks.usable = folder->session->ticks_usable;
	writer->packets.folder = folder->path;
	writer->packets.number = ++folder->last_file;
	writer->packets.largest = USP_LARGEST_PACKET;
	writer->seat.ring = folder->ring.size ? &folder->ring : NULL;
	join_folder(writer, &writer->packets);
	writer->packets.time = usp_now();
	return writer;
}

static void read_name(struct usp_writer *writer, uint64_t time)
{
	prctl(PR_GET_NAME, writer->thread.name);
	writer->thread_size = 2 * sizeof(int32_t) + strlen(writer->thread.name) + 1;
	writer->naming_time = time + NAMING_INTERVAL;
}

void usp_writer_adopt(struct usp_writer *writer)
{
	writer->thread.pid = writer->folder->pid;
	writer->thread.tid = (int32_t)syscall(SYS_gettid);
	read_name(writer, usp_now());
}

static void close_files(struct usp_writer *writer)
{
	if (writer->seat.ring && usp_ring_vacate(&writer->seat))
		usp_count_loss(writer->folder->losses);
	usp_stacks_destroy(USP_MOVE(writer->stacks));
	usp_packets_close(&writer->packets);
}

void usp_writer_destroy(struct usp_writer *writer)
{
	close_files(writer);
	munmap(writer, sizeof(*writer));
}

static __attribute__((noinline)) uint64_t read_clock(struct usp_writer *writer)
{
	int saved = errno;
	uint64_t time = usp_ticks_anchor(&writer->ticks);
	if (time >= writer->naming_time)
		read_name(writer, time);
	errno = saved;
	return time;
}

static __attribute__((noinline)) bool make_room(struct usp_writer *writer, size_t needed, uint64_t time)
{
	if (needed > USP_MAX_EVENT_SIZE || time < writer->retry_time)
		return false;
	if (writer->seat.ring && needed > usp_ring_largest_event(writer->seat.ring))
		return false;
	int saved = errno, cancel;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	bool grown = usp_ring_grow(&writer->packets, needed);
	writer->retry_time = grown ? 0 : time + USP_RETRY_DELAY;
	pthread_setcancelstate(cancel, NULL);
	errno = saved;
	return grown;
}

static __attribute__((noinline)) bool create_stacks(struct usp_writer *writer)
{
	int saved = errno;
	writer->stacks = usp_stacks_create(writer->folder->path, writer->packets.number, &writer->folder->last_stack);
	if (writer->stacks)
		join_folder(writer, usp_stacks_packets(writer->stacks));
	errno = saved;
	return writer->stacks;
}

bool usp_writer_write(struct usp_writer *writer, const struct usp_event_class *class, const void *record,
		      const void *caller)
{
	struct usp_packets *packets = &writer->packets;
	uint64_t time;
	if (!usp_ticks_estimate(&writer->ticks, &time))
		time = read_clock(writer);
	time = USP_MAX(time, packets->time);
	uint32_t stack = 0;
	if (caller && (time < writer->retry_time || (!writer->stacks && !create_stacks(writer)) ||
		       !(stack = usp_stacks_capture(writer->stacks, caller)))) {
		writer->retry_time = time < writer->retry_time ? writer->retry_time : time + USP_RETRY_DELAY;
		return false;
	}
	for (;;) {
		struct usp_draft draft = usp_packets_begin(packets, class->id, time);
		// A copy of constant size is quicker. What follows overwrites the excess.
		usp_draft_put(&draft, &writer->thread, sizeof(writer->thread));
		size_t reached = draft.used;
		draft.used -= sizeof(writer->thread) - writer->thread_size;
		if (stack)
			usp_draft_put(&draft, &stack, sizeof(stack));
		usp_payload_put(&draft, class->fields, record);
		if (USP_LIKELY(reached <= draft.room && usp_packets_commit(packets, &draft, time)))
			return true;
		if (!make_room(writer, usp_packets_needed(packets, &draft) + sizeof(writer->thread), time))
			return false;
	}
}

/* Its stacks are defined anew, as the old definitions will be deleted first. */
bool usp_writer_renew(struct usp_writer *writer)
{
	if (!writer->seat.evicted)
		return false;
	int saved = errno;
	close_files(writer);
	errno = saved;
	writer->packets.number = ++writer->folder->last_file;
	writer->retry_time = 0;
	return true;
}

bool usp_writer_was_shut_out(struct usp_writer *writer)
{
	bool shut_out = writer->packets.shut_out;
	writer->packets.shut_out = false;
	if (writer->stacks) {
		struct usp_packets *definitions = usp_stacks_packets(writer->stacks);
		shut_out |= definitions->shut_out;
		definitions->shut_out = false;
	}
	return shut_out;
}
