/* Puts records in time order. They wait here until the caller knows that no earlier one can come. */
#pragma once

#include "perfdata/record.h"

#define USP_PERF_NO_TIME UINT64_MAX

struct usp_perf_queued {
	struct usp_perf_record record;
	uint64_t sequence;
};

/** All zero is empty. */
struct usp_perf_queue {
	USP_VEC(struct usp_perf_queued) entries;
	size_t taken, released; // Counts from the start of `entries`.
	uint64_t sequence, latest;
	size_t bytes; // That it holds.
};

static inline size_t usp_perf_queued_size(const struct usp_perf_record *record)
{
	return sizeof(struct usp_perf_queued) + (record->owned ? record->size : 0);
}

/** Takes over the record, also when it returns false for lack of memory. One whose time is USP_PERF_NO_TIME comes out
 *  just before the earliest of those that were pushed after it. */
USP_MUST_CHECK bool usp_perf_queue_push(struct usp_perf_queue *queue, struct usp_perf_record *record);

/** Lets out the records up to and including a time. Those of one time keep their order. */
void usp_perf_queue_release(struct usp_perf_queue *queue, uint64_t time);

/** The next record that was let out, or NULL. */
static inline const struct usp_perf_record *usp_perf_queue_peek(const struct usp_perf_queue *queue)
{
	return queue->taken < queue->released ? &queue->entries.items[queue->taken].record : NULL;
}

/** Hands over that record. */
static inline struct usp_perf_record usp_perf_queue_take(struct usp_perf_queue *queue)
{
	struct usp_perf_record record = queue->entries.items[queue->taken++].record;
	queue->bytes -= usp_perf_queued_size(&record);
	return record;
}

void usp_perf_queue_deinit(struct usp_perf_queue *queue);
