#include "record/samplers/ring.h"

#include <sched.h>
#include <sys/mman.h>
#include <time.h>

#include "record/events/perf_event.h"

bool usp_ring_open(struct usp_perf_ring *ring, int cpu, size_t size, size_t wake_bytes)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = 1,
					.exclude_kernel = 1,
					.exclude_hv = 1,
					.watermark = 1,
					.wakeup_watermark = wake_bytes,
					.use_clockid = 1,
					.clockid = CLOCK_MONOTONIC };
	int fd = usp_perf_event_open(&attr, 0, cpu, -1, 0);
	if (fd < 0)
		return false;
	void *page = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	uint8_t *joined = page == MAP_FAILED ? NULL : malloc(UINT16_MAX);
	if (!joined) {
		int cause = errno;
		if (page != MAP_FAILED)
			munmap(page, getpagesize() + size);
		close(fd);
		errno = cause;
		return false;
	}
	*ring = (struct usp_perf_ring){ fd, cpu, page, size, joined };
	return true;
}

void usp_ring_close(struct usp_perf_ring *ring)
{
	if (!ring->page)
		return;
	munmap(ring->page, getpagesize() + ring->size);
	close(ring->fd);
	free(ring->joined);
	ring->page = NULL;
}

bool usp_ring_can_lock(size_t bytes)
{
	size_t size = getpagesize();
	while (size < bytes)
		size *= 2;
	struct usp_perf_ring ring = { 0 };
	bool locked = usp_ring_open(&ring, sched_getcpu(), size, size);
	usp_ring_close(&ring);
	return locked;
}

size_t usp_ring_room(const struct usp_perf_ring *ring)
{
	uint32_t used = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) - ring->page->data_tail;
	return ring->size - used;
}

void usp_ring_drain(struct usp_perf_ring *ring, void (*visit)(void *context, const struct usp_perf_record *record),
		    void *context)
{
	const uint8_t *data = (const uint8_t *)ring->page + getpagesize();
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	// A 32-bit kernel counts in 32 bits, and wraps.
	for (uint64_t tail = ring->page->data_tail; (uint32_t)tail != (uint32_t)head;) {
		size_t start = tail & (ring->size - 1), before_end = ring->size - start;
		// Records are aligned, so a header is whole.
		struct usp_perf_record record = usp_perf_record_at(data + start);
		if (record.size > before_end) {
			memcpy(mempcpy(ring->joined, record.data, before_end), data, record.size - before_end);
			record.data = ring->joined;
		}
		visit(context, &record);
		tail += record.size;
		__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	}
}
