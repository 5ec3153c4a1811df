/* Usage: plugins HOW LIBRARY... Runs `work` of each library in turn. HOW is `file`, `memfd`, or `forever`, which says
 * "ready" and stays in the first. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int copy_to_memory(const char *path)
{
	char block[4096];
	int from = open(path, O_RDONLY), to = memfd_create("plugin", 0);
	for (ssize_t size; (size = read(from, block, sizeof(block))) > 0;)
		if (write(to, block, size) != size)
			return -1;
	return to;
}

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		char path[4096];
		if (strcmp(argv[1], "memfd") == 0)
			snprintf(path, sizeof(path), "/proc/self/fd/%d", copy_to_memory(argv[i]));
		else
			snprintf(path, sizeof(path), "%s", argv[i]);
		void *library = dlopen(path, RTLD_NOW);
		if (!library)
			return 1;
		void (*work)(long) = dlsym(library, "work");
		puts("ready");
		fflush(stdout);
		work(strcmp(argv[1], "forever") == 0 ? 120000 : 300);
		dlclose(library);
	}
	return 0;
}
