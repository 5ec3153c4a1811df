#include "tracer/ring.h"

#include <sys/auxv.h>

#include "tracer/lock.h"

enum {
	FEWEST_PARTS = 8,    // No file of events is larger than this part of the ring.
	FEWEST_PACKETS = 64, // Nor a packet than this part.
	STACK_PARTS = 4,     // Nor a file of stacks than this part.
	CROWDED_PAGES = 8,   // A ring that has fewer pages for each writer is crowded.
};

/* What the streams may take. */
static uint64_t capacity(const struct usp_ring *ring)
{
	uint64_t fixed = ring->fixed_bytes;
	return ring->size - USP_MIN(fixed, ring->size / 4);
}

/* How large a file of events may be: the open ones together are to take at most half of the ring. */
static uint64_t file_limit(const struct usp_ring *ring)
{
	uint64_t share = ring->size / (2 * ring->seat_count);
	uint64_t least = ring->size / (USP_MOST_RETIRED / 2);
	return USP_MIN(USP_MAX(share, least), ring->size / FEWEST_PARTS);
}

static void leave_list(struct usp_ring *ring, struct usp_ring_seat *seat)
{
	if (!seat->seated)
		return;
	if (seat->older)
		seat->older->newer = seat->newer;
	else
		ring->oldest = seat->newer;
	if (seat->newer)
		seat->newer->older = seat->older;
	else
		ring->newest = seat->older;
	seat->seated = false;
	ring->seat_count--;
}

static void make_newest(struct usp_ring *ring, struct usp_ring_seat *seat)
{
	leave_list(ring, seat);
	seat->older = ring->newest;
	seat->newer = NULL;
	if (ring->newest)
		ring->newest->newer = seat;
	else
		ring->oldest = seat;
	ring->newest = seat;
	seat->seated = true;
	ring->seat_count++;
}

static void charge(struct usp_ring *ring, struct usp_ring_seat *seat, uint64_t bytes)
{
	ring->open_bytes = ring->open_bytes - seat->bytes + bytes;
	seat->bytes = bytes;
}

static uint64_t bytes_on_disk(const struct usp_ring_seat *seat)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < USP_COUNT(seat->streams); i++)
		bytes += seat->streams[i] ? seat->streams[i]->file_size : 0;
	return bytes;
}

static void delete_file(struct usp_ring *ring, enum usp_stream_class class, uint32_t number)
{
	if (!number)
		return;
	ring->scratch.class = class;
	usp_packets_delete(&ring->scratch, number);
}

static void delete_oldest(struct usp_ring *ring)
{
	const struct usp_retired *oldest = &ring->retired[ring->first_retired];
	delete_file(ring, USP_STREAM_EVENTS, oldest->events);
	delete_file(ring, USP_STREAM_DEFINITIONS, oldest->stacks);
	ring->retired_bytes -= oldest->bytes;
	ring->first_retired = (ring->first_retired + 1) % USP_MOST_RETIRED;
	ring->retired_count--;
}

static void retire(struct usp_ring *ring, struct usp_retired files)
{
	if (ring->retired_count == USP_MOST_RETIRED)
		delete_oldest(ring);
	ring->retired[(ring->first_retired + ring->retired_count++) % USP_MOST_RETIRED] = files;
	ring->retired_bytes += files.bytes;
}

static uint32_t file_number(const struct usp_packets *packets)
{
	return packets && packets->file_size ? packets->number : 0;
}

static void retire_seat(struct usp_ring *ring, struct usp_ring_seat *seat)
{
	struct usp_retired files = { .events = file_number(seat->streams[USP_STREAM_EVENTS]),
				     .stacks = file_number(seat->streams[USP_STREAM_DEFINITIONS]),
				     .bytes = bytes_on_disk(seat) };
	if (files.bytes)
		retire(ring, files);
	charge(ring, seat, 0);
	leave_list(ring, seat);
}

/* The events are cut off first, so that none in the file can refer to a stack that is not. */
static void evict(struct usp_ring *ring, struct usp_ring_seat *seat)
{
	seat->evicted = true;
	for (size_t i = 0; i < USP_COUNT(seat->streams); i++)
		if (seat->streams[i])
			usp_packets_cut_off(seat->streams[i]);
	retire_seat(ring, seat);
}

static struct usp_ring_seat *find_idlest(const struct usp_ring *ring)
{
	struct usp_ring_seat *seat = ring->oldest;
	while (seat && (seat->growing || !seat->bytes))
		seat = seat->newer;
	return seat;
}

/* False if all of the ring is with writers that are growing. The one that asks is the newest, and so is evicted last.
 */
static bool make_space(struct usp_ring *ring, const struct usp_ring_seat *asker, uint64_t bytes)
{
	while (ring->open_bytes + ring->retired_bytes + bytes > capacity(ring)) {
		struct usp_ring_seat *idlest = find_idlest(ring);
		bool too_much_is_open = ring->open_bytes > ring->size / 2 && idlest != asker;
		if (idlest && (too_much_is_open || !ring->retired_count))
			evict(ring, idlest);
		if (!ring->retired_count && !idlest)
			return false;
		if (ring->retired_count)
			delete_oldest(ring);
	}
	return !asker->evicted;
}

static void start_next_file(struct usp_ring *ring, struct usp_packets *events)
{
	struct usp_retired full = { .events = events->number, .bytes = events->file_size };
	usp_packets_close(events);
	retire(ring, full);
	events->number = ++*ring->last_file;
}

/* Accounts for the stream's next packet. */
static bool admit(struct usp_ring *ring, struct usp_packets *packets, size_t needed)
{
	struct usp_ring_seat *seat = packets->seat;
	if (seat->evicted)
		return false;
	seat->streams[packets->class] = packets;
	ring->scratch.folder = packets->folder;
	ring->scratch.among_workers = packets->among_workers;
	make_newest(ring, seat);

	uint64_t limit = file_limit(ring);
	packets->largest = USP_MIN(USP_MIN(limit / 2, ring->size / FEWEST_PACKETS), (uint64_t)USP_LARGEST_PACKET);
	uint64_t grown = packets->file_size + usp_packets_next_size(packets, needed);
	if (packets->file_size && packets->class == USP_STREAM_EVENTS && grown > limit)
		start_next_file(ring, packets);
	if (packets->file_size && packets->class == USP_STREAM_DEFINITIONS && grown > ring->size / STACK_PARTS) {
		evict(ring, seat);
		return false;
	}
	charge(ring, seat, bytes_on_disk(seat));
	size_t size = usp_packets_next_size(packets, needed);
	if (!make_space(ring, seat, size))
		return false;
	charge(ring, seat, seat->bytes + size);
	return true;
}

bool usp_ring_grow(struct usp_packets *packets, size_t needed)
{
	struct usp_ring_seat *seat = packets->seat;
	if (!seat)
		return usp_packets_grow(packets, needed);
	struct usp_ring *ring = seat->ring;
	{
		USP_HOLD_LOCK(&ring->lock);
		if (!admit(ring, packets, needed))
			return false;
		// Writers that grow side by side cannot be evicted, and so many of them could take all of the ring.
		if (ring->seat_count * CROWDED_PAGES * getauxval(AT_PAGESZ) > ring->size)
			return usp_packets_grow(packets, needed);
		seat->growing = true;
	}
	bool grown = usp_packets_grow(packets, needed);
	seat->growing = false;
	return grown;
}

bool usp_ring_vacate(struct usp_ring_seat *seat)
{
	USP_HOLD_LOCK(&seat->ring->lock);
	struct usp_packets *events = seat->streams[USP_STREAM_EVENTS];
	bool lost = seat->evicted && events && usp_packets_written_after_cut(events);
	if (!seat->evicted)
		retire_seat(seat->ring, seat);
	for (size_t i = 0; i < USP_COUNT(seat->streams); i++) {
		if (seat->streams[i] && seat->evicted)
			usp_packets_abandon(seat->streams[i]);
		else if (seat->streams[i])
			usp_packets_close(seat->streams[i]);
		seat->streams[i] = NULL;
	}
	seat->evicted = false;
	return lost;
}
