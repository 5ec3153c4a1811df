#include "record/map_watch.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "record/snapshot.h"

enum {
	COST_FACTOR = 30,
	CREDIT_NS = 100000000, // A quiet spell pays for a burst of readings, as when a program starts.
	QUIET_NS = 100000000,  // One thread can map code, and fault it in, for another.
	LARGEST_STACK = 16 << 20,
	LARGEST_FIBER = 256 << 10, // For a stack within a heap, whose end no mapping shows.
};

static int compare_address(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct usp_watched_mapping *mapping = item;
	return address < mapping->start ? -1 : address >= mapping->end;
}

static const struct usp_watched_mapping *find(const struct usp_map_watch *watch, uint64_t address)
{
	return watch->mappings.count ? bsearch(&address, watch->mappings.items, watch->mappings.count,
					       sizeof(*watch->mappings.items), compare_address)
				     : NULL;
}

struct refresh {
	const struct usp_map_watch *before;
	struct usp_map_watch after;
	struct usp_inbox *inbox;
	uint64_t time;
};

static enum usp_status visit(void *context, const struct usp_process_mapping *mapping, struct usp_error *err)
{
	struct refresh *refresh = context;
	size_t count = refresh->after.mappings.count;
	const struct usp_watched_mapping *below =
		count && refresh->after.mappings.items ? &refresh->after.mappings.items[count - 1] : NULL;
	bool guarded = below && below->end == mapping->start && !below->readable;
	struct usp_watched_mapping now = { mapping->start,
					   mapping->end,
					   mapping->offset,
					   mapping->inode,
					   mapping->protection & PROT_EXEC,
					   mapping->protection & PROT_READ,
					   guarded || strcmp(mapping->path, "[stack]") == 0 };
	const struct usp_watched_mapping *old = find(refresh->before, now.start);
	bool known = old && old->executable == now.executable && old->start == now.start && old->end == now.end &&
		     old->offset == now.offset && old->inode == now.inode;
	if ((now.executable || now.inode) && !known)
		usp_snapshot_mapping(refresh->inbox, refresh->before->pid, mapping, refresh->time);
	return usp_vec_push(&refresh->after.mappings, now) ? USP_OK : usp_fail_nomem(err);
}

void usp_map_watch_refresh(struct usp_map_watch *watch, struct usp_inbox *inbox, uint64_t time)
{
	uint64_t start = usp_clock_read(CLOCK_THREAD_CPUTIME_ID);
	time = USP_MAX(time, watch->time);
	uint64_t paid = USP_MAX(watch->due, time - USP_MIN(time, CREDIT_NS));
	struct refresh refresh = {
		.before = watch, .after = { .pid = watch->pid, .time = time }, .inbox = inbox, .time = time
	};
	usp_process_visit_mappings(usp_living_thread(watch->pid), visit, &refresh, NULL);
	usp_vec_deinit(&watch->mappings);
	*watch = refresh.after;
	watch->due = paid + (usp_clock_read(CLOCK_THREAD_CPUTIME_ID) - start) * COST_FACTOR;
}

bool usp_map_watch_is_due(const struct usp_map_watch *watch, bool changed, uint64_t now)
{
	return now >= watch->due && (changed || now >= watch->time + QUIET_NS);
}

bool usp_map_watch_knows(const struct usp_map_watch *watch, uint64_t pc, uint64_t sp)
{
	const struct usp_watched_mapping *code = find(watch, pc), *stack = find(watch, sp);
	return code && code->executable && stack && stack->readable;
}

size_t usp_map_watch_stack_size(const struct usp_map_watch *watch, uint64_t sp)
{
	const struct usp_watched_mapping *stack = find(watch, sp);
	return stack ? USP_MIN(stack->end - sp, (uint64_t)(stack->is_stack ? LARGEST_STACK : LARGEST_FIBER))
		     : LARGEST_FIBER;
}
