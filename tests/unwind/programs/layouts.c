/* Calls through three sections of code, which the test has the linker place apart, and ends in one of three ways:
 * "walk" checks usp_backtrace against the true return addresses, "spin" works for a while, and "wait" reads its input.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <unspool/unwind.h>

#define IN(name) __attribute__((noinline, section(name)))

static void *returns[4];
static volatile unsigned long sink;

/* A frame of its own size for each function, so that another's rule gives a wrong answer. */
#define ENTER(depth)                           \
	volatile char room[24 + 48 * (depth)]; \
	room[0] = 0;                           \
	returns[depth] = __builtin_return_address(0)

static int check_walk(void **pcs, int count)
{
	for (int depth = 0; depth < 4; depth++)
		if (count < 6 || pcs[1 + depth] != returns[depth])
			return printf("frame %d of %d is wrong\n", 1 + depth, count);
	return 0;
}

IN(".second") int innermost(const char *how)
{
	ENTER(0);
	void *pcs[16];
	if (strcmp(how, "walk") == 0)
		return check_walk(pcs, usp_backtrace(pcs, 16)) + room[0];
	if (strcmp(how, "wait") == 0)
		return puts("waiting") < 0 || fflush(stdout) || read(STDIN_FILENO, pcs, 1) < 0 || room[0];
	for (unsigned long i = 0; i < 60000000; i++)
		sink += i;
	return room[0];
}

IN(".text.inner") int inner(const char *how)
{
	ENTER(1);
	return innermost(how) + room[0];
}

IN(".first") int outer(const char *how)
{
	ENTER(2);
	return inner(how) + room[0];
}

IN(".text.outermost") int outermost(const char *how)
{
	ENTER(3);
	return outer(how) + room[0];
}
