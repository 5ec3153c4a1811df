/* A JIT compiler for x86-64 in miniature. It puts `dead` and then `alive` at one address, says "ready", and runs that.
 * Once a line comes on standard input, it puts `later` there. Its symbol map is removed by whoever started it. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
	// mov $0x100000, %ecx; 1: dec %ecx; jnz 1b; ret
	static const unsigned char loop[] = { 0xb9, 0, 0, 0x10, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3 };
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, loop, sizeof(loop));
	char path[64], line[16];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	fprintf(map, "%p 10 dead\n%p 10 alive\n", code, code);
	for (;;) {
		fflush(map);
		puts("ready");
		fflush(stdout);
		while (poll(&(struct pollfd){ .events = POLLIN }, 1, 0) == 0)
			((void (*)(void))code)();
		if (!fgets(line, sizeof(line), stdin))
			return 0;
		fprintf(map, "%p 10 later\n", code);
	}
}
