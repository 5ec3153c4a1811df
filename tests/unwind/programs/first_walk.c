/* The very first walk of a process, in a signal handler, with the heap forbidden. Prints the bytes of stack it took. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <unspool/unwind.h>

enum {
	PAINT = 0xa5
};

static unsigned char handler_stack[65536];
static volatile bool walking, kept_errno;
static volatile int count;
static volatile uintptr_t handler_sp;

void *__real_malloc(size_t size);

void *__wrap_malloc(size_t size)
{
	if (walking)
		abort();
	return __real_malloc(size);
}

static void on_signal(int signal)
{
	(void)signal;
	static void *pcs[32];
	static struct usp_snapshot exact;
	handler_sp = (uintptr_t)__builtin_frame_address(0);
	walking = true;
	errno = EDOM;
	count = usp_backtrace(pcs, 32);
	usp_snapshot_take(&(struct usp_walk_options){ sizeof(struct usp_walk_options), USP_UNWIND_DWARF }, &exact);
	kept_errno = errno == EDOM;
	walking = false;
}

int main(void)
{
	memset(handler_stack, PAINT, sizeof(handler_stack));
	sigaltstack(&(stack_t){ .ss_sp = handler_stack, .ss_size = sizeof(handler_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK }, NULL);
	raise(SIGUSR1);
	const unsigned char *lowest = handler_stack;
	while (*lowest == PAINT)
		lowest++;
	printf("%zu\n", (size_t)(handler_sp - (uintptr_t)lowest));
	return count >= 3 && kept_errno ? 0 : 1;
}
