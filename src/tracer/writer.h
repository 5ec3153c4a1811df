/* What one thread writes its events with. When the thread has ended, another takes it over, file and all.
 * Safe in a signal handler, as long as that does not use the writer which it interrupted. */
#pragma once

#include "tracer/folder.h"
#include "tracer/stacks.h"
#include "tracer/ticks.h"

#define USP_TSDL_THREAD_MEMBERS "int32_t _vpid; int32_t _vtid; string _procname;"

struct usp_writer {
	uint32_t serial; // Its folder's.
	struct usp_folder *folder;
	struct {
		int32_t pid, tid;
		char name[16];
	} thread;	    // As each event's context holds it,
	size_t thread_size; // which is up to the NUL.
	uint64_t naming_time, retry_time;
	struct usp_ticks ticks;
	struct usp_stacks *stacks; // NULL until it is needed.
	struct usp_ring_seat seat;
	struct usp_packets packets;

	/* These belong to tracer/process.h. */
	struct usp_writer *next;
	uint32_t process;
	_Atomic uint32_t releases; // Orders one thread's last event before the next thread's first.
};

/** NULL when out of memory. */
struct usp_writer *usp_writer_create(struct usp_folder *folder);
/** Makes it the calling thread's. */
void usp_writer_adopt(struct usp_writer *writer);
void usp_writer_destroy(struct usp_writer *writer);

/** If the flight recorder has evicted it, has it start new files, and returns true. */
bool usp_writer_renew(struct usp_writer *writer);

/** Whether it has failed, since this was last asked, because the process can no longer reach or write its folder. */
bool usp_writer_was_shut_out(struct usp_writer *writer);

/** Writes an event, which has a stack unless `caller` is NULL. False if it could not. Keeps errno. */
bool usp_writer_write(struct usp_writer *writer, const struct usp_event_class *class, const void *record,
		      const void *caller);
