/* Tables that a program registers for the code that it generates. Walks read the list without a lock. */
#include <pthread.h>
#include <sched.h>

#include "unwind/targets/local.h"

struct usp_code_table {
	_Atomic(struct usp_code_table *) next;
	uint64_t start, end; // Around all of its functions.
	uint64_t serial;     // Tags its rules, so that none outlives it.
	struct usp_unwind_table table;
};

static _Atomic(struct usp_code_table *) tables;
static atomic_int readers;
static pthread_mutex_t writers = PTHREAD_MUTEX_INITIALIZER;

static bool covers(struct usp_code_table *table, uint64_t address)
{
	struct usp_fde fde;
	return address >= table->start && address < table->end &&
	       usp_cfi_find(&table->table.eh_frame.cfi, address, &fde);
}

bool usp_generated_find(uint64_t address, struct usp_place *place)
{
	if (!tables)
		return false;
	readers++;
	struct usp_code_table *table = tables;
	while (table && !covers(table, address))
		table = table->next;
	if (!table) {
		readers--;
		return false;
	}
	place->code = (struct usp_code){ USP_CODE_TABLE, &table->table, 0 };
	place->tag = usp_cache_tag(place->tag, table->serial);
	place->pinned = true;
	return true;
}

void usp_generated_release(void)
{
	readers--;
}

static void lock_writers(void)
{
	pthread_mutex_lock(&writers);
}

static void unlock_writers(void)
{
	pthread_mutex_unlock(&writers);
}

/** The threads that were reading are not in the child. */
static void reset_in_child(void)
{
	readers = 0;
	unlock_writers();
}

static void watch_forks(void)
{
	pthread_atfork(lock_writers, unlock_writers, reset_in_child);
}

static void measure(struct usp_code_table *table)
{
	const struct usp_cfi *cfi = &table->table.eh_frame.cfi;
	table->start = UINT64_MAX;
	for (size_t offset = 0; offset < cfi->frames.size;) {
		struct usp_fde fde;
		if (usp_cfi_read_entry(cfi, &offset, &fde)) {
			table->start = USP_MIN(table->start, fde.start);
			table->end = USP_MAX(table->end, fde.end);
		}
	}
}

enum usp_status usp_code_table_register(const void *eh_frame, size_t size, struct usp_code_table **out,
					struct usp_error *err)
{
	USP_AUTO_FREE struct usp_code_table *table = calloc(1, sizeof(*table));
	if (!table)
		return usp_fail_nomem(err);
	usp_cfi_init(&table->table.eh_frame.cfi, usp_arch_host(),
		     (struct usp_span){ eh_frame, size, (uintptr_t)eh_frame }, false);
	measure(table);
	if (!table->end)
		return usp_fail(err, USP_E_CORRUPT, "the %zu bytes of call frame information describe no function",
				size);

	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static uint64_t serials;
	pthread_once(&once, watch_forks);
	lock_writers();
	table->serial = ++serials;
	table->next = tables;
	tables = table;
	unlock_writers();
	*out = USP_MOVE(table);
	return USP_OK;
}

void usp_code_table_withdraw(struct usp_code_table *table)
{
	if (!table)
		return;
	lock_writers();
	_Atomic(struct usp_code_table *) *link = &tables;
	while (*link != table)
		link = &(*link)->next;
	*link = table->next;
	unlock_writers();
	// A reader stays only for one lookup, so the count soon touches zero.
	while (readers > 0)
		sched_yield();
	usp_unwind_table_deinit(&table->table);
	free(table);
}
