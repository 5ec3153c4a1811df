/* The flight recorder: keeps all the files of one trace within a size, by deleting the oldest.
 *
 * A file is open, and has a writer, or retired. Each byte is accounted for before it is written. Room is made by
 * deleting retired files in the order in which they were retired, so what is left is always a valid trace. A writer's
 * stacks retire with the last of the event files that refer to them.
 *
 * The more writers there are, the smaller their files. Where even that is too much, the writer that has not grown for
 * the longest time is evicted: its files retire, and its next event starts new ones. Safe in a signal handler. */
#pragma once

#include <pthread.h>

#include "tracer/packets.h"

enum {
	USP_MOST_RETIRED = 4096
};

struct usp_retired {
	uint32_t events, stacks; // The numbers of the files; 0 for none.
	uint64_t bytes;
};

/** Set the members down to `fixed_bytes`, and the rest to zero. */
struct usp_ring {
	uint64_t size;
	_Atomic uint32_t *last_file;
	_Atomic uint64_t fixed_bytes; // Of the files that are never deleted.

	pthread_mutex_t lock;
	uint64_t open_bytes, retired_bytes;
	struct usp_ring_seat *oldest, *newest; // By their last growth.
	size_t seat_count;
	size_t first_retired, retired_count;
	struct usp_packets scratch;
	struct usp_retired retired[USP_MOST_RETIRED];
};

/** A writer's place in a ring. Set `ring`, and the rest to zero. Its streams point to it. */
struct usp_ring_seat {
	struct usp_ring *ring;

	struct usp_packets *streams[USP_STREAM_CLASS_COUNT]; // Those that have grown.
	uint64_t bytes;
	bool seated;
	_Atomic bool growing; // Its streams are changing without the lock.
	_Atomic bool evicted;
	struct usp_ring_seat *older, *newer;
};

/** usp_packets_grow for a stream that may have a seat. It may go on in a new file. False also if the seat was evicted:
 *  the writer must then vacate it, and put its event together anew. */
bool usp_ring_grow(struct usp_packets *packets, size_t needed);

/** Closes the seat's streams, and retires their files. It can then be used again. Returns whether an event was lost,
 *  because it was being written at the moment of an eviction. */
bool usp_ring_vacate(struct usp_ring_seat *seat);

/** In bytes. */
static inline uint64_t usp_ring_largest_event(const struct usp_ring *ring)
{
	return ring->size / 2;
}
