/* Prints the stack of a crash, from a signal handler, without the heap or any lock.
 *
 *     cc crash_handler.c $(pkg-config --cflags --libs unspool-rt) -no-pie -o crash_handler
 *     ./crash_handler 2>&1 | grep ^0x | unspool symbolize -f -p -e crash_handler */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include <unspool/unwind.h>

static void write_line(const char *text)
{
	if (write(STDERR_FILENO, text, strlen(text)) < 0 || write(STDERR_FILENO, "\n", 1) < 0)
		_exit(1);
}

/** printf is not safe in a signal handler. */
static void write_address(uint64_t address)
{
	char text[] = "0x0000000000000000";
	for (char *digit = text + sizeof(text) - 2; address; address >>= 4)
		*digit-- = "0123456789abcdef"[address & 15];
	write_line(text);
}

static void on_crash(int signal, siginfo_t *info, void *context)
{
	(void)info;
	struct usp_registers registers;
	usp_registers_from_context(context, &registers);
	struct usp_walk_options options = { .size = sizeof(options), .registers = &registers };
	struct usp_snapshot stack;
	usp_snapshot_take(&options, &stack);

	for (uint32_t i = 0; i < stack.count; i++)
		write_address(stack.frames[i].pc - stack.frames[i].after_call);
	write_line(usp_unwind_end_text(stack.end));
	raise(signal); // SA_RESETHAND has put the default action back.
}

__attribute__((noinline)) static int sum_pair(const int *volatile pair)
{
	return pair[0] + pair[1];
}

int main(void)
{
	// A stack of its own lets the handler report a stack overflow too.
	static char handler_stack[64 * 1024];
	sigaltstack(&(stack_t){ .ss_sp = handler_stack, .ss_size = sizeof(handler_stack) }, NULL);
	struct sigaction action = { .sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND };
	sigaction(SIGSEGV, &action, NULL);

	return sum_pair((const int *)0x40) != 0;
}
