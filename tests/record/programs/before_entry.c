/* Build it with -O2 and without unwind tables. main is then put right before musl's _start, and since it ends with a
 * call, its return address is the entry point. */
#include <stdlib.h>
#include <time.h>

__attribute__((noinline, noreturn)) void spin(void)
{
	while (clock() < CLOCKS_PER_SEC / 3)
		for (volatile int i = 0; i < 1000000; i++)
			;
	exit(0);
}

int main(void)
{
	spin();
}
