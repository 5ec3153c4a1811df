/* Usage: waits MODE MILLISECONDS. `split` runs, sleeps and polls for that long each, and prints how long it
 * was blocked in the last two. `calls` alternates between running
 * and short waits for that long, and exits with 1 if a wait is ever broken off. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static double milliseconds(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* A clock that runs only while this thread neither has a CPU nor waits for one. */
static double blocked_milliseconds(void)
{
	char line[128] = "";
	FILE *file = fopen("/proc/thread-self/schedstat", "r");
	if (!file || !fgets(line, sizeof(line), file))
		exit(3);
	fclose(file);
	double ready = strtod(strchr(line, ' '), NULL) / 1e6;
	return milliseconds(CLOCK_MONOTONIC) - milliseconds(CLOCK_THREAD_CPUTIME_ID) - ready;
}

/* Much of this time is in the kernel, reading the clock. */
KEEP void compute(double duration)
{
	for (double end = milliseconds(CLOCK_THREAD_CPUTIME_ID) + duration;
	     milliseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int i = 0; i < 300; i++)
			;
}

KEEP void one_long_sleep(int duration)
{
	usleep(duration * 1000);
	NO_TAIL_CALL();
}

KEEP void many_short_polls(int duration)
{
	for (double end = milliseconds(CLOCK_MONOTONIC) + duration; milliseconds(CLOCK_MONOTONIC) < end;)
		poll(NULL, 0, 1);
}

static int alternate(int duration)
{
	int epoll = epoll_create1(0);
	struct epoll_event event;
	if (fork() == 0) { // Its end sends a SIGCHLD, which nobody handles.
		usleep(20000);
		_exit(0);
	}
	if (epoll_wait(epoll, &event, 1, 100) != 0)
		return 1;
	for (double end = milliseconds(CLOCK_MONOTONIC) + duration; milliseconds(CLOCK_MONOTONIC) < end;) {
		compute(0.05);
		if (epoll_wait(epoll, &event, 1, 1) != 0)
			return 1;
	}
	return 0;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	int duration = strtol(argv[2], NULL, 10);
	if (strcmp(argv[1], "calls") == 0)
		return alternate(duration);
	compute(duration);
	double before_sleep = blocked_milliseconds();
	one_long_sleep(duration);
	double before_polls = blocked_milliseconds();
	many_short_polls(duration);
	printf("%f %f\n", before_polls - before_sleep, blocked_milliseconds() - before_polls);
	return 0;
}
