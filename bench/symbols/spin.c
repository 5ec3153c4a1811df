/* Uses five milliseconds of CPU, nearly all of it here. */
#include <time.h>

void spin(void);

void spin(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 200; clock() < end;)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}
