/* Usage: moves anonymous|memfd MILLISECONDS. Copies the code of the file that it is part of onto other memory at the
 * same address, says "ready", and spins there. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sum;

/* It runs for long: on a busy machine, the ptrace sampler finds a thread mostly where it reads the clock. */
static __attribute__((noinline)) void inner(void)
{
	for (int i = 0; i < 10000000; i++)
		sum += i;
}

static __attribute__((noinline)) void outer(long milliseconds)
{
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
		inner();
}

static int move_own_code(int into_memfd)
{
	uintptr_t start = 0, end = 0;
	char line[4096];
	FILE *maps = fopen("/proc/self/maps", "r");
	while (end <= (uintptr_t)inner && fgets(line, sizeof(line), maps))
		sscanf(line, "%lx-%lx", &start, &end);
	size_t size = end - start;
	int fd = into_memfd ? memfd_create("text", 0) : -1;
	if (!start || (into_memfd && ftruncate(fd, size) != 0))
		return -1;
	void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  into_memfd ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
	memcpy(copy, (void *)start, size);
	if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start) == MAP_FAILED)
		return -1;
	return mprotect((void *)start, size, PROT_READ | PROT_EXEC);
}

void work(long milliseconds)
{
	if (move_own_code(0) == 0)
		outer(milliseconds);
	sum++;
}

int main(int argc, char **argv)
{
	if (argc != 3 || move_own_code(strcmp(argv[1], "memfd") == 0) != 0)
		return 1;
	puts("ready");
	fflush(stdout);
	outer(atol(argv[2]));
	return sum == 0;
}
