/* Usage: shares MILLISECONDS. Divides that much CPU time among three stacks:
 *
 *   50%  main, serve, parse, burn
 *   30%  main, serve, the kernel's frame for a signal, on_signal, burn
 *   20%  worker, compress, burn, in a second thread
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static double budget;

static double cpu_milliseconds(void)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1e3 + used.tv_nsec / 1e6;
}

KEEP void burn(int percent)
{
	double until = cpu_milliseconds() + budget * percent / 100;
	while (cpu_milliseconds() < until)
		for (volatile int i = 0; i < 100000; i++)
			;
}

KEEP void parse(void)
{
	burn(50);
	NO_TAIL_CALL();
}

KEEP void on_signal(int number)
{
	(void)number;
	burn(30);
	NO_TAIL_CALL();
}

KEEP void serve(void)
{
	parse();
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

KEEP void compress(void)
{
	burn(20);
	NO_TAIL_CALL();
}

KEEP void *worker(void *unused)
{
	compress();
	NO_TAIL_CALL();
	return unused;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	budget = strtod(argv[1], NULL);
	signal(SIGUSR1, on_signal);
	pthread_t thread;
	if (pthread_create(&thread, NULL, worker, NULL) != 0)
		return 1;
	serve();
	return pthread_join(thread, NULL) != 0;
}
