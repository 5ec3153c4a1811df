#include "perfdata/queue.h"

bool usp_perf_queue_push(struct usp_perf_queue *queue, struct usp_perf_record *record)
{
	if (!usp_vec_push(&queue->entries, (struct usp_perf_queued){ *record, queue->sequence++ })) {
		usp_perf_record_deinit(record);
		return false;
	}
	queue->bytes += usp_perf_queued_size(record);
	if (record->time != USP_PERF_NO_TIME)
		queue->latest = USP_MAX(queue->latest, record->time);
	return true;
}

static int compare(const void *left, const void *right)
{
	const struct usp_perf_queued *a = left, *b = right;
	return a->record.time != b->record.time ? USP_COMPARE(a->record.time, b->record.time)
						: USP_COMPARE(a->sequence, b->sequence);
}

void usp_perf_queue_release(struct usp_perf_queue *queue, uint64_t time)
{
	struct usp_perf_queued *entries = queue->entries.items;
	size_t count = queue->entries.count - queue->taken;
	if (queue->taken)
		memmove(entries, entries + queue->taken, count * sizeof(*entries));
	queue->entries.count = count;
	queue->taken = queue->released = 0;

	bool sorted = true;
	uint64_t earliest = USP_MIN(time, queue->latest);
	for (size_t i = count; i-- > 0;) {
		if (entries[i].record.time == USP_PERF_NO_TIME)
			entries[i].record.time = earliest;
		earliest = USP_MIN(earliest, entries[i].record.time);
		sorted &= i + 1 == count || entries[i].record.time <= entries[i + 1].record.time;
	}
	if (!sorted)
		usp_vec_sort(&queue->entries, compare);
	while (queue->released < count && entries[queue->released].record.time <= time)
		queue->released++;
}

void usp_perf_queue_deinit(struct usp_perf_queue *queue)
{
	for (size_t i = queue->taken; i < queue->entries.count; i++)
		usp_perf_record_deinit(&queue->entries.items[i].record);
	free(queue->entries.items);
	*queue = (struct usp_perf_queue){ 0 };
}
