/* What each thread knows of its own stack, and the caches of this process. */
#include "unwind/local.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "unwind/pages.h"

enum {
	MAX_STACK_GROWTH =
		256 * 1024,	  // How far below its known part an address is tried as part of the thread's stack.
	HINT_UPDATE_PERIOD = 128, // In walks.
	KERNEL_SIGSET_SIZE = 8,
};

struct thread_state {
	/** Readable for as long as the thread lives: a run of pages down from the top of its stack. */
	_Atomic uintptr_t stack_low, stack_high;
	_Atomic(struct usp_rule_cache *) cache;
	_Atomic unsigned walks;
};

/* glibc allocates a loaded library's thread-local storage on first use, unless it is of this model. */
#ifdef __GLIBC__
__attribute__((tls_model("initial-exec")))
#endif
static __thread struct thread_state this_thread;

/** A thread's cache outlives it, and passes to a later thread: a destructor could not be set up in a signal handler. */
struct thread_cache {
	struct thread_cache *next;
	atomic_int owner;
	struct usp_rule_cache cache;
};

static _Atomic(struct thread_cache *) thread_caches;
static struct usp_rule_cache global_cache;
static _Atomic uint64_t global_tag = UINT64_C(0x8f14e45fceea167a);

void usp_unwind_flush(void)
{
	static atomic_uint flushes;
	global_tag = usp_cache_tag((uintptr_t)&flushes, ++flushes);
}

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
	this_thread.stack_low = page;
	this_thread.stack_high = page + USP_MIN_PAGE;
}

/** Takes the pages from `page` upwards into the known stack, if they reach it without a gap. */
static bool grow_known_stack(uint64_t page)
{
	uintptr_t low = this_thread.stack_low;
	if (page > low || low - page > MAX_STACK_GROWTH)
		return false;
	for (uintptr_t probe = page; probe < low; probe += USP_MIN_PAGE)
		if (!usp_local_is_readable(probe))
			return false;
	this_thread.stack_low = page;
	return true;
}

/** Any other stack, a fiber's or a signal handler's, may be unmapped between walks: each walk checks it anew. */
static bool move_window(struct usp_memory *memory, uint64_t address)
{
	if (!this_thread.stack_high)
		find_stack_top();
	uint64_t page = address & ~(uint64_t)(USP_MIN_PAGE - 1);
	if ((page >= this_thread.stack_low && page < this_thread.stack_high) || grow_known_stack(page)) {
		memory->low = this_thread.stack_low;
		memory->high = this_thread.stack_high;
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
	uintptr_t high = USP_RELAXED(&this_thread.stack_high); // Set last, so read first.
	atomic_signal_fence(memory_order_acquire);
	*memory = (struct usp_memory){ .low = USP_RELAXED(&this_thread.stack_low), .high = high, .read = read_stack };
	if (USP_UNLIKELY(!usp_memory_in_window(memory, sp, 1)))
		move_window(memory, sp);
}

static struct usp_rule_cache *claim_thread_cache(void)
{
	int self = syscall(SYS_gettid), saved = errno;
	struct thread_cache *found = thread_caches;
	for (; found; found = found->next) {
		int owner = found->owner;
		if (syscall(SYS_tgkill, getpid(), owner, 0) != 0 &&
		    atomic_compare_exchange_strong(&found->owner, &owner, self))
			break;
	}
	errno = saved;
	if (!found && (found = usp_pages_alloc(sizeof(*found)))) {
		found->owner = self;
		while (!atomic_compare_exchange_weak(&thread_caches, &found->next, found))
			;
	}
	return found ? &found->cache : NULL;
}

static uint64_t host_code_mask(void)
{
#ifdef __aarch64__
	// xpaclri clears the bits of a signature, and does nothing on a core that has none.
	register uint64_t mask __asm__("x30") = UINT64_MAX >> 9;
	__asm__("hint 7" : "+r"(mask));
	return mask;
#else
	return usp_arch_host()->code_mask;
#endif
}

void usp_local_prepare(struct usp_walk *walk, enum usp_unwind_cache cache)
{
	walk->arch = usp_arch_host();
	walk->source = &usp_local_source;
	walk->context = NULL;
	walk->mode = USP_UNWIND_MIX;
	walk->code_mask = host_code_mask();
	walk->tag = atomic_load_explicit(&global_tag, memory_order_acquire);

	unsigned walks = USP_RELAXED(&this_thread.walks);
	atomic_store_explicit(&this_thread.walks, walks + 1, memory_order_relaxed);
	walk->updates_hints = walks % HINT_UPDATE_PERIOD == 0;

	walk->cache = cache == USP_CACHE_GLOBAL ? &global_cache : NULL;
	if (cache == USP_CACHE_PER_THREAD) {
		if (!this_thread.cache)
			this_thread.cache = claim_thread_cache();
		walk->cache = this_thread.cache;
	}
}
