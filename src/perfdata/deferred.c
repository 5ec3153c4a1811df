#include "perfdata/deferred.h"

#include "perfdata/tasks.h"

enum {
	MOST_HELD_BYTES = 256 << 20,
	LONGEST_HALF = 510, // The frames that the kernel has room for.
};

/* A "turn" is a record after which the user's stack that a thread entered the kernel with can no longer come: a
 * deferred chain, an exec or an exit. A sample's other half is its thread's next turn, or it was lost. */
struct thread {
	uint64_t first_turn, last_turn; // The numbers of those that are held, or 0.
	struct usp_perf_record
		latest; // Its last deferred chain. A sample may still follow on the way out of the kernel.
};

static struct usp_perf_held *held_record(const struct usp_perf_deferred *deferred, uint64_t number)
{
	return &deferred->held.items[number - deferred->dropped - 1];
}

static size_t held_size(const struct usp_perf_record *record)
{
	return sizeof(struct usp_perf_held) + (record->owned ? record->size : 0);
}

static bool is_turn(const struct usp_perf_record *record)
{
	return record->type == USP_RECORD_DEFERRED_CHAIN || record->type == PERF_RECORD_EXIT ||
	       (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC));
}

static uint32_t thread_of_turn(const struct usp_perf_deferred *deferred, const struct usp_perf_record *record)
{
	if (record->type != USP_RECORD_DEFERRED_CHAIN)
		return usp_perf_task_parse(record).tid;
	return usp_perf_record_thread(&usp_perf_attrs_find(&deferred->file->attrs, record)->attr, record);
}

/* NULL when out of memory. */
static struct thread *get_thread(struct usp_perf_deferred *deferred, uint32_t tid)
{
	struct thread *known = usp_map_get_pointer(&deferred->threads, tid);
	if (known)
		return known;
	USP_AUTO_FREE struct thread *added = calloc(1, sizeof(*added));
	return added && usp_map_set_pointer(&deferred->threads, tid, added) ? USP_MOVE(added) : NULL;
}

static void thread_destroy(struct thread *thread)
{
	if (thread)
		usp_perf_record_deinit(&thread->latest);
	free(thread);
}

/* A fault in the file is left for the reader to report again, after the records that came before it. */
static enum usp_status read_ahead(struct usp_perf_deferred *deferred, struct usp_error *err)
{
	if (!usp_vec_reserve(&deferred->held, 1))
		return usp_fail_nomem(err);
	struct usp_perf_record record;
	deferred->ended = usp_perf_reader_next(deferred->reader, &record, NULL) != USP_OK || !record.data;
	if (deferred->ended)
		return USP_OK;
	deferred->held.items[deferred->held.count++] = (struct usp_perf_held){ .record = record };
	deferred->bytes += held_size(&record);
	if (!is_turn(&record))
		return USP_OK;
	struct thread *thread = get_thread(deferred, thread_of_turn(deferred, &record));
	if (!thread)
		return usp_fail_nomem(err);
	uint64_t number = deferred->dropped + deferred->held.count;
	if (thread->first_turn)
		held_record(deferred, thread->last_turn)->next_turn = number;
	else
		thread->first_turn = number;
	thread->last_turn = number;
	return USP_OK;
}

static struct usp_perf_held take_held(struct usp_perf_deferred *deferred)
{
	struct usp_perf_held first = deferred->held.items[deferred->taken++];
	deferred->bytes -= held_size(&first.record);
	size_t left = deferred->held.count - deferred->taken;
	if (deferred->taken >= left) {
		memmove(deferred->held.items, deferred->held.items + deferred->taken, left * sizeof(first));
		deferred->held.count = left;
		deferred->dropped += deferred->taken;
		deferred->taken = 0;
	}
	return first;
}

/* The thread takes over the bytes of a deferred chain. False when out of memory. */
static bool pass_turn(struct usp_perf_deferred *deferred, struct usp_perf_record *record, uint64_t next_turn)
{
	uint32_t tid = thread_of_turn(deferred, record);
	if (record->type != USP_RECORD_DEFERRED_CHAIN && !next_turn) {
		thread_destroy(usp_map_get_pointer(&deferred->threads, tid));
		usp_map_remove(&deferred->threads, tid);
		return true;
	}
	struct thread *thread = get_thread(deferred, tid);
	if (!thread)
		return false;
	thread->first_turn = next_turn;
	usp_perf_record_deinit(&thread->latest);
	thread->latest = (struct usp_perf_record){ 0 };
	if (record->type == USP_RECORD_DEFERRED_CHAIN) {
		thread->latest = *record;
		record->owned = false;
	}
	return true;
}

enum usp_status usp_perf_deferred_follow(struct usp_perf_deferred *deferred, struct usp_perf_record *out,
					 struct usp_error *err)
{
	uint64_t next_turn = 0;
	if (!deferred->held.count) {
		USP_TRY(usp_perf_reader_next(deferred->reader, out, err));
	} else {
		struct usp_perf_held first = take_held(deferred);
		*out = first.record;
		next_turn = first.next_turn;
	}
	return !is_turn(out) || pass_turn(deferred, out, next_turn) ? USP_OK : usp_fail_nomem(err);
}

/* The addresses in a record, if it is a sound deferred chain with this cookie. */
static bool read_half(const struct usp_perf_record *record, uint64_t cookie, struct usp_cursor *addresses)
{
	if (record->type != USP_RECORD_DEFERRED_CHAIN)
		return false;
	struct usp_cursor cur = usp_perf_record_body(record);
	uint64_t own_cookie = usp_cursor_u64(&cur), count = usp_cursor_u64(&cur);
	const uint8_t *words = usp_cursor_array(&cur, count, 8);
	if (cur.failed || own_cookie != cookie)
		return false;
	*addresses = usp_cursor_over(words, count * 8, record->big_endian);
	return true;
}

enum usp_status usp_perf_deferred_join(struct usp_perf_deferred *deferred, struct usp_perf_sample *sample,
				       struct usp_buffer *storage, struct usp_error *err)
{
	deferred->in_use = true;
	sample->chain_count--;
	uint64_t cookie = usp_load_u64(sample->chain + 8 * (size_t)sample->chain_count, deferred->file->big_endian);
	const struct thread *thread = get_thread(deferred, sample->tid);
	if (!thread)
		return usp_fail_nomem(err);
	struct usp_cursor half = { 0 };
	bool found = read_half(&thread->latest, cookie, &half);
	while (!found && !thread->first_turn && !deferred->ended && deferred->bytes < MOST_HELD_BYTES)
		USP_TRY(read_ahead(deferred, err));
	if (!found && thread->first_turn)
		found = read_half(&held_record(deferred, thread->first_turn)->record, cookie, &half);

	storage->count = 0;
	usp_buffer_append(storage, sample->chain, 8 * (size_t)sample->chain_count);
	usp_buffer_append(storage, half.data, half.size);
	if (storage->failed)
		return usp_fail_nomem(err);
	sample->chain = (const uint8_t *)storage->items;
	sample->chain_count = storage->count / 8;
	sample->chain_is_cut = !found || half.size / 8 == LONGEST_HALF;
	return USP_OK;
}

void usp_perf_deferred_deinit(struct usp_perf_deferred *deferred)
{
	for (size_t i = deferred->taken; i < deferred->held.count; i++)
		usp_perf_record_deinit(&deferred->held.items[i].record);
	usp_vec_deinit(&deferred->held);
	USP_MAP_FOR_EACH(thread, &deferred->threads)
		thread_destroy(thread.pointer);
	usp_map_deinit(&deferred->threads);
}
