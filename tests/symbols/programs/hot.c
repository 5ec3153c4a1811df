/* A program, or a library, whose time goes to the function that -DHOT names. Builds differ only in that name. */
#include <time.h>

static volatile unsigned long sum;

static __attribute__((noinline)) void HOT(void)
{
	for (int i = 0; i < 200000; i++)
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
