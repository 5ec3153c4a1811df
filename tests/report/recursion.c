/* Spends a minute at the bottom of a recursion. */
#include <unistd.h>

static volatile unsigned long sink;

static void descend(int depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		descend(depth - 1);
	while (++sink)
		continue;
}

int main(void)
{
	alarm(60);
	descend(3);
	return 0;
}
