#include "record/inbox.h"

#include <poll.h>
#include <sys/eventfd.h>

enum {
	MOST_BYTES = 32 << 20,
	SMALL_RECORD = 128, // Such samples may go twice as far, since they stand in for those that were dropped.
};

enum usp_status usp_inbox_init(struct usp_inbox *inbox, struct usp_error *err)
{
	*inbox = (struct usp_inbox){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	return inbox->wake_fd < 0 ? usp_fail_errno(err, "cannot create an eventfd") : USP_OK;
}

void usp_inbox_deinit(struct usp_inbox *inbox)
{
	USP_FOR_EACH(record, &inbox->records)
		usp_perf_record_deinit(record);
	usp_vec_deinit(&inbox->records);
	usp_close_slot(&inbox->wake_fd);
}

bool usp_inbox_put(struct usp_inbox *inbox, struct usp_buffer *record, uint64_t time)
{
	pthread_mutex_lock(&inbox->lock);
	struct usp_perf_record taken =
		record->failed ? (struct usp_perf_record){ 0 } : usp_perf_record_at(record->items);
	taken.size = record->count;
	taken.time = time;
	taken.owned = true;
	size_t most = taken.size > SMALL_RECORD ? MOST_BYTES : 2 * MOST_BYTES;
	bool shed = taken.type == PERF_RECORD_SAMPLE && inbox->bytes > most;
	bool kept = !record->failed && !shed && usp_vec_push(&inbox->records, taken);
	if (kept) {
		inbox->bytes += record->count;
		record->items = NULL;
	} else {
		inbox->dropped++;
	}
	pthread_mutex_unlock(&inbox->lock);
	usp_buffer_deinit(record);
	return kept;
}

void usp_inbox_wake(struct usp_inbox *inbox)
{
	eventfd_write(inbox->wake_fd, 1);
}

void usp_inbox_settle(struct usp_inbox *inbox, uint64_t time)
{
	pthread_mutex_lock(&inbox->lock);
	inbox->settled = USP_MAX(inbox->settled, time);
	pthread_mutex_unlock(&inbox->lock);
	usp_inbox_wake(inbox);
}

void usp_inbox_close(struct usp_inbox *inbox)
{
	pthread_mutex_lock(&inbox->lock);
	inbox->closed = true;
	pthread_mutex_unlock(&inbox->lock);
	usp_inbox_wake(inbox);
}

void usp_inbox_take(struct usp_inbox *inbox, int milliseconds, struct usp_delivery *out)
{
	eventfd_t ignored;
	if (poll(&(struct pollfd){ .fd = inbox->wake_fd, .events = POLLIN }, 1, milliseconds) > 0)
		eventfd_read(inbox->wake_fd, &ignored);
	usp_record_list empty = out->records;
	pthread_mutex_lock(&inbox->lock);
	*out = (struct usp_delivery){ inbox->records, inbox->settled, inbox->dropped, inbox->closed };
	inbox->records = empty;
	inbox->bytes = inbox->dropped = 0;
	pthread_mutex_unlock(&inbox->lock);
}
