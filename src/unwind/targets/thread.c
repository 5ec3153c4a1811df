#include "unwind/targets/thread.h"

#include <elf.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "unwind/targets/proc.h"

#ifndef NT_ARM_PAC_MASK
#define NT_ARM_PAC_MASK 0x406
#endif

enum {
	QUICK_POLLS = 200,
	SLOW_POLLS = 5000,
	SLOW_POLL_US = 1000,
};

/** The C libraries disagree on ptrace's prototype. */
static long trace(long request, int tid, uintptr_t address, uintptr_t data)
{
	return syscall(SYS_ptrace, request, (long)tid, address, data);
}

static enum usp_status fail_ended(int tid, struct usp_error *err)
{
	return usp_fail(err, USP_E_NOT_FOUND, "thread %d has ended", tid);
}

/** Polls, since a thread that has just gone into an uninterruptible sleep may never stop. Leaves the stop unreaped:
 *  reaping it would drop its signal if this process died. */
static enum usp_status wait_for_stop(int tid, siginfo_t *info, struct usp_error *err)
{
	for (unsigned poll = 0; poll < QUICK_POLLS + SLOW_POLLS; poll++) {
		info->si_pid = 0;
		if (waitid(P_PID, tid, info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
			return fail_ended(tid, err);
		if (info->si_pid)
			return USP_OK;
		if (poll < QUICK_POLLS)
			sched_yield();
		else
			usleep(SLOW_POLL_US);
	}
	return usp_fail(err, USP_E_IO, "thread %d does not stop", tid);
}

static int pending_signal(const siginfo_t *stop)
{
	bool is_event = stop->si_status >> 8;
	return is_event ? 0 : stop->si_status;
}

/** A thread that completes an exec takes the id of its process. It is still ours then, so a stop would last. */
static void release_after_exec(int pid)
{
	siginfo_t info;
	if (trace(PTRACE_INTERRUPT, pid, 0, 0) == 0 && wait_for_stop(pid, &info, NULL) == USP_OK)
		usp_thread_release(pid, pending_signal(&info));
}

enum usp_status usp_thread_stop(int pid, int tid, int *signal, struct usp_error *err)
{
	if (trace(PTRACE_SEIZE, tid, 0, 0) != 0) {
		enum usp_status refusal = usp_fail_errno(err, "cannot trace thread %d", tid);
		// One that has ended but is not yet reaped is refused with EPERM.
		return usp_thread_state(pid, tid) ? refusal : fail_ended(tid, err);
	}
	trace(PTRACE_INTERRUPT, tid, 0, 0); // It fails only if the thread has ended, which the wait reports.
	siginfo_t info;
	enum usp_status status = wait_for_stop(tid, &info, err);
	if (status == USP_E_NOT_FOUND)
		release_after_exec(pid);
	USP_TRY(status);
	if (info.si_code == CLD_TRAPPED) {
		*signal = pending_signal(&info);
		return USP_OK;
	}
	// A parent learns of the end only after the tracer. One that is itself the tracer is told just once.
	if (tid != pid || usp_task_status(pid, "PPid") != getpid())
		waitpid(tid, NULL, WNOHANG | __WALL);
	return fail_ended(tid, err);
}

void usp_thread_release(int tid, int signal)
{
	trace(PTRACE_DETACH, tid, 0, signal);
}

/** The size of a thread's register set tells a 32-bit process from a 64-bit one. */
static const struct usp_arch *arch_of_size(size_t size)
{
	for (enum usp_arch_id id = USP_ARCH_X86_64; usp_arch_by_id(id); id++) {
		const struct usp_arch *arch = usp_arch_by_id(id);
		if (size == (size_t)arch->ptrace.count * arch->word_size)
			return arch;
	}
	return NULL;
}

enum usp_status usp_thread_read_registers(int tid, struct usp_registers *out, uint64_t *pac_mask, struct usp_error *err)
{
	uint64_t words[64];
	struct iovec set = { words, sizeof(words) };
	if (trace(PTRACE_GETREGSET, tid, NT_PRSTATUS, (uintptr_t)&set) != 0)
		return usp_fail_errno(err, "cannot read the registers of thread %d", tid);
	const struct usp_arch *arch = arch_of_size(set.iov_len);
	if (!arch)
		return usp_fail(err, USP_E_UNSUPPORTED, "thread %d has registers of an unknown architecture", tid);
	usp_registers_from_layout(arch, &arch->ptrace, words, out);

	struct {
		uint64_t data, code;
	} masks = { 0 };
	set = (struct iovec){ &masks, sizeof(masks) };
	if (arch->id == USP_ARCH_ARM64)
		trace(PTRACE_GETREGSET, tid, NT_ARM_PAC_MASK, (uintptr_t)&set);
	*pac_mask = masks.code;
	return USP_OK;
}

size_t usp_thread_read_memory(int tid, uint64_t address, void *buffer, size_t size)
{
	struct iovec ours = { buffer, size }, theirs = { (void *)(uintptr_t)address, size };
	ssize_t count = address == (uintptr_t)address ? process_vm_readv(tid, &ours, 1, &theirs, 1, 0) : 0;
	return count > 0 ? (size_t)count : 0;
}
