/* Spins where a copy of its stack cannot reach the root: below a large frame, or on a stack of its own. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum {
	PAGE = 65536,
	SIZE = 4 * PAGE
};

static void spin(int unused)
{
	(void)unused;
	while (clock() < CLOCKS_PER_SEC / 4)
		for (volatile int i = 0; i < 1000000; i++)
			continue;
}

static __attribute__((noinline)) int below_large_frame(void)
{
	volatile char frame[SIZE];
	for (int i = 0; i < SIZE; i++)
		frame[i] = 0;
	spin(0);
	return frame[0];
}

int main(int count, char **words)
{
	if (count > 1 && strcmp(words[1], "large") == 0)
		return below_large_frame();
	char *memory = mmap(NULL, SIZE + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(memory + SIZE, PAGE, PROT_NONE);
	sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = SIZE }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = spin, .sa_flags = SA_ONSTACK }, NULL);
	return raise(SIGUSR1);
}
