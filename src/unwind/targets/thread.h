/* A thread of another process, through ptrace. Call these from the thread that traces it. */
#pragma once

#include "base/error.h"
#include "unwind/arch/registers.h"

/** Seizes a thread and waits for it to stop. `*signal` is one that it was about to take, or 0.
 *  If this process dies, the kernel lets the thread go on, signal and all. USP_E_NOT_FOUND: the thread has ended. */
enum usp_status usp_thread_stop(int pid, int tid, int *signal, struct usp_error *err);
void usp_thread_release(int tid, int signal);

/** Of a thread in a ptrace stop, also of a 32-bit process. `pac_mask` is 0 where return addresses are not signed. */
enum usp_status usp_thread_read_registers(int tid, struct usp_registers *out, uint64_t *pac_mask,
					  struct usp_error *err);

/** Copies memory in one system call, and returns how many bytes. Linux stops at the first page that cannot be read,
 *  although its manual says that a range is never split. */
size_t usp_thread_read_memory(int tid, uint64_t address, void *buffer, size_t size);
