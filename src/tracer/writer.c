#include "tracer/writer.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "tracer/memory.h"

enum {
	LARGEST_PACKET = 512 << 10,
	PACKETS_PER_RING_PART = 8,	     // At least, so that a file ends near its share of the ring.
	NAMING_INTERVAL = 100 * 1000 * 1000, // A thread may change its name.
};

struct usp_writer *usp_writer_create(struct usp_folder *folder)
{
	struct usp_writer *writer = usp_map_zeros(sizeof(*writer));
	if (!writer)
		return NULL;
	uint64_t ring_part = folder->session->ring_size / USP_RING_PARTS;
	writer->serial = folder->serial;
	writer->folder = folder;
	writer->ticks.usable = folder->session->ticks_usable;
	writer->packets.folder = folder->path;
	writer->packets.number = ++folder->last_file;
	writer->packets.largest =
		ring_part ? USP_MIN(ring_part / PACKETS_PER_RING_PART, (uint64_t)LARGEST_PACKET) : LARGEST_PACKET;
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

void usp_writer_destroy(struct usp_writer *writer)
{
	usp_stacks_destroy(writer->stacks);
	usp_packets_close(&writer->packets);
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

/* A flight recorder forgets by whole files, so that what is left is always a valid trace. */
static void turn_ring(struct usp_writer *writer)
{
	struct usp_packets *packets = &writer->packets;
	uint64_t part = writer->folder->session->ring_size / USP_RING_PARTS;
	if (!part || packets->file_size + packets->largest <= part)
		return;
	usp_packets_close(packets);
	uint32_t oldest = usp_folder_retire(writer->folder, packets->number);
	if (oldest)
		usp_packets_delete(packets, oldest);
	packets->number = ++writer->folder->last_file;
}

static __attribute__((noinline)) bool make_room(struct usp_writer *writer, size_t needed, uint64_t time)
{
	if (needed > USP_MAX_EVENT_SIZE || time < writer->retry_time)
		return false;
	int saved = errno, cancel;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	turn_ring(writer);
	bool grown = usp_packets_grow(&writer->packets, needed);
	writer->retry_time = grown ? 0 : time + USP_RETRY_DELAY;
	pthread_setcancelstate(cancel, NULL);
	errno = saved;
	return grown;
}

static __attribute__((noinline)) bool create_stacks(struct usp_writer *writer)
{
	int saved = errno;
	writer->stacks = usp_stacks_create(writer->folder->path, writer->packets.number, &writer->folder->last_stack);
	errno = saved;
	return writer->stacks;
}

static inline bool try_to_write(struct usp_writer *writer, const struct usp_event_class *class, const void *record,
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

void usp_writer_write(struct usp_writer *writer, const struct usp_event_class *class, const void *record,
		      const void *caller)
{
	if (USP_UNLIKELY(!try_to_write(writer, class, record, caller)))
		usp_folder_count_loss(writer->folder);
}
