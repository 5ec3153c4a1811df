/* A process for `unspool stack`: its threads wait for the end of standard input. Usage: sleepers THREADS [leave|vfork]
 * With "leave" the first thread ends early; with "vfork" it waits uninterruptibly. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))

KEEP static int wait_for_input(void)
{
	char byte;
	_exit(read(STDIN_FILENO, &byte, 1) == 0 ? 0 : 1);
}

KEEP static int descend(int depth)
{
	volatile int result = depth ? descend(depth - 1) : wait_for_input();
	return result;
}

KEEP static void *sleeper(void *argument)
{
	prctl(PR_SET_NAME, "sleep) \033r");
	descend(9);
	return argument;
}

int main(int argc, char **argv)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	pthread_t thread;
	for (long i = strtol(argv[1], NULL, 10); i > 0; i--)
		if (pthread_create(&thread, NULL, sleeper, NULL) != 0)
			return 1;
	if (argc > 2 && strcmp(argv[2], "leave") == 0)
		pthread_exit(NULL);
	if (argc > 2 && vfork() != 0) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
		return 0;
	return wait_for_input() + 1; // NOLINT(clang-analyzer-unix.Vfork)
}
