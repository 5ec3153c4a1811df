/* Reads the stacks of this process without faulting, by what each thread has learnt of its own. */
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "unwind/pages.h"
#include "unwind/targets/local.h"

enum {
	MAX_STACK_GROWTH = 256 << 10, // How far below its known part an address is tried as part of the thread's stack.
	KERNEL_SIGSET_SIZE = 8,
};

/** Readable for as long as the thread lives: a run of pages down from the top of its stack. */
static USP_HANDLER_TLS struct {
	_Atomic uintptr_t low, high;
} known_stack;

bool usp_local_is_readable(uint64_t address)
{
	uintptr_t page = address & ~(uint64_t)(USP_MIN_PAGE - 1);
	if (!page || address != (uintptr_t)address)
		return false;
	// The kernel reads the new mask before it rejects the operation, so this changes nothing.
	int saved = errno;
	bool readable = syscall(SYS_rt_sigprocmask, -1, page, NULL, KERNEL_SIGSET_SIZE) != 0 && errno == EINVAL;
	errno = saved;
	return readable;
}

/** The auxiliary vector's data lies above the main thread's stack, and a thread's descriptor above any other's. */
static void find_stack_top(void)
{
	bool is_main = syscall(SYS_gettid) == getpid();
	uintptr_t page = (is_main ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self()) & ~(USP_MIN_PAGE - 1);
	known_stack.low = page;
	known_stack.high = page + USP_MIN_PAGE;
}

/** Takes the pages from `page` upwards into the known stack, if they reach it without a gap. */
static bool grow_known_stack(uint64_t page)
{
	uintptr_t low = known_stack.low;
	if (page > low || low - page > MAX_STACK_GROWTH)
		return false;
	for (uintptr_t probe = page; probe < low; probe += USP_MIN_PAGE)
		if (!usp_local_is_readable(probe))
			return false;
	known_stack.low = page;
	return true;
}

/** Any other stack, a fiber's or a signal handler's, may be unmapped between walks: each walk checks it anew. */
static bool move_window(struct usp_memory *memory, uint64_t address)
{
	if (!known_stack.high)
		find_stack_top();
	uint64_t page = address & ~(uint64_t)(USP_MIN_PAGE - 1);
	if ((page >= known_stack.low && page < known_stack.high) || grow_known_stack(page)) {
		memory->low = known_stack.low;
		memory->high = known_stack.high;
		return true;
	}
	if (!usp_local_is_readable(page))
		return false;
	if (page != memory->high)
		memory->low = page;
	memory->high = page + USP_MIN_PAGE;
	return true;
}

static bool read_stack(struct usp_memory *memory, uint64_t address, void *buffer, size_t size)
{
	uint64_t last = address + size - 1;
	if (!move_window(memory, address) || (!usp_memory_in_window(memory, last, 1) && !move_window(memory, last)))
		return false;
	uint64_t value = usp_peek(address, size);
	memcpy(buffer, &value, size);
	return true;
}

void usp_local_open_stack(struct usp_memory *memory, uint64_t sp)
{
	uintptr_t high = USP_RELAXED(&known_stack.high); // Set last, so read first.
	atomic_signal_fence(memory_order_acquire);
	*memory = (struct usp_memory){ .low = USP_RELAXED(&known_stack.low), .high = high, .read = read_stack };
	if (USP_UNLIKELY(!usp_memory_in_window(memory, sp, 1)))
		move_window(memory, sp);
}
