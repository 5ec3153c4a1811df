/* At the end of its input, a thread other than the first replaces the program with one that exits with 7. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *replace_program(void *unused)
{
	while (getchar() != EOF)
		;
	execl("/bin/sh", "sh", "-c", "exit 7", NULL);
	return unused;
}

int main(void)
{
	pthread_t thread;
	return pthread_create(&thread, NULL, replace_program, NULL) || pthread_join(thread, NULL);
}
