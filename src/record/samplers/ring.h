/* One CPU's ring buffer, which any number of events share. */
#pragma once

#include "perfdata/record.h"

struct usp_perf_ring {
	int fd; // Of an event of our own that never counts: a subject's event would hang up when its task ends.
	int cpu;
	struct perf_event_mmap_page *page; // NULL if the ring is not open.
	size_t size;
	uint8_t *joined; // Room for a record that wraps around the end.
};

/** `size` is a power of two pages. The ring's descriptor is readable once `wake_bytes` have gathered. Returns false,
 *  with errno set; EPERM and ENOMEM mean that too little memory can be locked. */
bool usp_ring_open(struct usp_perf_ring *ring, int cpu, size_t size, size_t wake_bytes);
void usp_ring_close(struct usp_perf_ring *ring);

/** Whether this user could lock that much memory for rings, beside those that are open. */
bool usp_ring_can_lock(size_t bytes);

size_t usp_ring_room(const struct usp_perf_ring *ring);

/** Visits each record that is there, and makes its room free again. The record is valid during the visit. */
void usp_ring_drain(struct usp_perf_ring *ring, void (*visit)(void *context, const struct usp_perf_record *record),
		    void *context);
