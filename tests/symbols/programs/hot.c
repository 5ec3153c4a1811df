/* A program, or a library, whose time goes to the function that -DHOT names. Builds differ only in that name. */
#include <time.h>

static volatile unsigned long sum;

/* It runs for long: on a busy machine, the ptrace sampler finds a thread mostly where it reads the clock. */
static __attribute__((noinline)) void HOT(void)
{
	for (int i = 0; i < 10000000; i++)
		sum += i;
}

/* Takes so many milliseconds of CPU time. */
__attribute__((noinline)) void work(long milliseconds)
{
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
		HOT();
}

int main(void)
{
	work(200);
	return sum == 0;
}
