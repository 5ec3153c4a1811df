#include "tracer/process.h"

#include <sys/syscall.h>

#include "tracer/lock.h"
#include "tracer/losses.h"
#include "tracer/memory.h"
#include "tracer/workers.h"
#include "tracer/writer.h"

enum {
	MAX_NESTING = 4, // Of signal handlers that emit while they interrupt an event. Each level has its own writer.
	MOST_RECOVERIES = 16, // Of one event. A crowded flight recorder may evict a writer again before it has written.
	SUCCESSION_PROBES = 8, // The writers that a new thread tries, in turn, for one whose thread has ended.
};

/* The kernel zeroes this in the child of a fork, however that was made. */
static struct process {
	_Atomic uint32_t serial; // Of `folder`, or 0.
	uint32_t identity;	 // Not that of an ancestor.
	pthread_mutex_t lock;
	struct usp_folder *folder;
	uint64_t retry_time;		 // While there is no folder.
	struct usp_writer *first, *last; // A queue of the folder's writers.
	size_t writer_count;
} unstarted, *_Atomic process = &unstarted;

/* These pass on to a child. */
static const struct usp_session *session;
static struct usp_event_class *classes, **classes_end = &classes;
static uint32_t last_serial;
static struct usp_packet_header *losses; // Of the session's latest folder, which may be an ancestor's.

static __thread struct {
	unsigned depth;
	struct usp_writer *writers[MAX_NESTING];
} this_thread __attribute__((tls_model("initial-exec")));

#define HOLD_LOCK USP_HOLD_LOCK(&process->lock)

/* The writers of an earlier folder are left to their threads, which destroy them at their next event. */
static bool open_folder(bool among_workers)
{
	struct usp_folder *folder = usp_folder_create(session, last_serial + 1, among_workers);
	if (!folder)
		return false;
	last_serial++;
	losses = folder->losses;
	process->folder = folder;
	process->writer_count = 0;
	process->identity = process->identity ? process->identity : last_serial;
	process->serial = last_serial;
	usp_folder_publish(folder, classes);
	return true;
}

/* A full disk may have room again later. */
static bool try_to_open_folder(void)
{
	if (usp_now() < process->retry_time)
		return false;
	if (open_folder(false) || (usp_workers_descriptor() >= 0 && open_folder(true)))
		return true;
	process->retry_time = usp_now() + USP_RETRY_DELAY;
	return false;
}

static void enqueue(struct usp_writer *writer)
{
	writer->next = NULL;
	if (process->writer_count++)
		process->last->next = writer;
	else
		process->first = writer;
	process->last = writer;
}

static struct usp_writer *dequeue(void)
{
	struct usp_writer *writer = process->first;
	process->first = writer->next;
	process->writer_count--;
	return writer;
}

/* Asking the kernel needs no thread-specific key, which a signal handler could not set, and it lets a thread emit
 * from the last of its destructors. */
static bool is_orphan(const struct usp_writer *writer)
{
	if (syscall(SYS_tgkill, writer->thread.pid, writer->thread.tid, 0) == 0 || errno != ESRCH)
		return false;
	(void)atomic_load_explicit(&writer->releases, memory_order_acquire);
	return true;
}

static struct usp_writer *find_writer(void)
{
	struct usp_writer *writer = NULL;
	for (size_t left = USP_MIN(process->writer_count, (size_t)SUCCESSION_PROBES); left && !writer; left--) {
		enqueue(dequeue());
		writer = is_orphan(process->last) ? process->last : NULL;
	}
	if (!writer && (writer = usp_writer_create(process->folder))) {
		writer->process = process->identity;
		enqueue(writer);
	}
	if (writer)
		usp_writer_adopt(writer);
	return writer;
}

/* Makes sure that the slot holds a writer of a folder that knows the class. Otherwise the event is lost. */
static __attribute__((noinline)) bool prepare(struct usp_writer **slot, const struct usp_event_class *class)
{
	HOLD_LOCK;
	if (!session)
		return false;
	if (!process->folder && !try_to_open_folder()) {
		usp_count_loss(losses);
		return false;
	}
	usp_folder_publish(process->folder, classes);
	if (slot && *slot && (*slot)->serial != process->serial) {
		if ((*slot)->process == process->identity) // Otherwise its files are the parent's.
			usp_writer_destroy(*slot);
		*slot = NULL;
	}
	if (slot && usp_stamp_serial(class->stamp) == process->serial && (*slot || (*slot = find_writer())))
		return true;
	usp_count_loss(losses);
	return false;
}

/* For a process that had a folder before it gave up its rights. */
static bool move_among_workers(const struct usp_writer *writer)
{
	HOLD_LOCK;
	if (!session || writer->folder->among_workers)
		return false;
	if (process->folder != writer->folder) // Another thread has seen to it.
		return true;
	return usp_workers_descriptor() >= 0 && open_folder(true);
}

/* After a writer has failed: writes the event to other files if that helps, and else counts it as lost. */
static __attribute__((noinline, cold)) void recover(struct usp_writer **slot, const struct usp_event_class *class,
						    const void *record, const void *caller)
{
	bool written = false;
	for (int tries = 0; tries < MOST_RECOVERIES && !written; tries++) {
		bool moved = usp_writer_was_shut_out(*slot) && move_among_workers(*slot);
		if (moved && !prepare(slot, class))
			return;
		if (!moved && !usp_writer_renew(*slot))
			break;
		written = usp_writer_write(*slot, class, record, usp_stamp_has_stack(class->stamp) ? caller : NULL);
	}
	if (!written)
		usp_count_loss((*slot)->folder->losses);
	atomic_store_explicit(&(*slot)->releases, 0, memory_order_release);
}

void usp_tracepoint_write(const struct usp_tracepoint *tracepoint, const void *record)
{
	const struct usp_attachment *attachment = (const struct usp_attachment *)tracepoint;
	if (USP_UNLIKELY(!atomic_load_explicit(&attachment->enabled, memory_order_acquire)))
		return;
	const struct usp_event_class *class = attachment->class;
	unsigned depth = this_thread.depth;
	if (USP_UNLIKELY(depth == MAX_NESTING)) {
		prepare(NULL, class);
		return;
	}
	this_thread.depth = depth + 1;
	atomic_signal_fence(memory_order_seq_cst);
	struct usp_writer **slot = &this_thread.writers[depth];
	do {
		struct usp_writer *writer = *slot;
		uint32_t stamp = atomic_load_explicit(&class->stamp, memory_order_acquire);
		if (USP_LIKELY(writer && writer->serial == usp_stamp_serial(stamp) &&
			       writer->serial == process->serial)) {
			const void *caller = usp_stamp_has_stack(stamp) ? __builtin_return_address(0) : NULL;
			if (USP_LIKELY(usp_writer_write(writer, class, record, caller)))
				atomic_store_explicit(&writer->releases, 0, memory_order_release);
			else
				recover(slot, class, record, __builtin_return_address(0));
			break;
		}
	} while (prepare(slot, class));
	atomic_signal_fence(memory_order_seq_cst);
	this_thread.depth = depth;
}

void usp_process_add_class(struct usp_event_class *class)
{
	HOLD_LOCK;
	*classes_end = class;
	classes_end = &class->next;
	if (process->folder)
		usp_folder_publish(process->folder, classes);
}

bool usp_process_start(const struct usp_session *new_session)
{
	if (process == &unstarted) {
		struct process *page = usp_map_zeros(sizeof(*page));
		if (!page)
			return false;
		madvise(page, sizeof(*page), MADV_WIPEONFORK); // Before Linux 4.14, usp_process_forget_parent must do.
		process = page;
	}
	HOLD_LOCK;
	session = new_session;
	if (open_folder(false))
		return true;
	session = NULL;
	held.saved_errno = errno;
	return false;
}

bool usp_process_start_counting(const struct usp_session *new_session)
{
	struct usp_packet_header *borrowed =
		process == &unstarted ? NULL : usp_borrow_loss_counter(new_session->parent);
	if (!borrowed)
		return false;
	HOLD_LOCK;
	session = new_session;
	losses = borrowed;
	return true;
}

static bool disown(const struct usp_writer *writer)
{
	for (unsigned depth = this_thread.depth; depth < MAX_NESTING; depth++) {
		if (this_thread.writers[depth] == writer) {
			this_thread.writers[depth] = NULL;
			return true;
		}
	}
	return false;
}

/* Another thread may be within an event, so its writer is left to it. Its file is valid, only longer. */
static void close_idle_writers(void)
{
	for (size_t left = process->writer_count; left; left--) {
		struct usp_writer *writer = dequeue();
		if (disown(writer) || is_orphan(writer))
			usp_writer_destroy(writer);
		else
			enqueue(writer);
	}
}

void usp_process_stop(void)
{
	HOLD_LOCK;
	close_idle_writers();
	if (session)
		usp_workers_close(session->parent);
	session = NULL;
	process->serial = 0;
	process->folder = NULL;
	process->writer_count = 0;
}

void usp_process_prepare_fork(void)
{
	if (process == &unstarted)
		return;
	HOLD_LOCK;
	if (session)
		usp_workers_open(session->parent);
}

void usp_process_forget_parent(void)
{
	// An earlier handler may have emitted an event already.
	if (!process->folder || process->folder->pid != getpid())
		memset(process, 0, sizeof(*process));
}

/* Tracing goes on: an event from a later destructor starts another file. */
__attribute__((destructor(101))) static void trim_at_exit(void)
{
	if (process == &unstarted)
		return;
	HOLD_LOCK;
	close_idle_writers();
	bool needs_descriptor = process->folder && process->folder->among_workers;
	if (session && !needs_descriptor)
		usp_workers_close(session->parent);
}
