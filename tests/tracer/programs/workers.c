/* workers NAME COUNT [ARGUMENT] is a server whose processes and threads make it hard to write their events. */
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "events.h"

enum {
	NOBODY = 65534,
	WORKERS = 3,
	MOST_THREADS = 2000
};

static uint64_t total;
static const char *argument;

static void require(bool condition)
{
	if (!condition)
		abort();
}

static __attribute__((noinline)) void count_from(uint64_t first)
{
	for (uint64_t i = first; i < total; i++)
		usp_emit(test, count, i);
}

static void become_nobody(void)
{
	require(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

static void close_descriptors(void)
{
	for (int fd = STDERR_FILENO + 1; fd < 1024; fd++)
		close(fd);
}

static void drops_rights(void)
{
	become_nobody();
	count_from(0);
}

static void emits_first(void)
{
	usp_emit(test, count, 0);
	become_nobody();
	count_from(1);
}

static void jailed(void)
{
	require(chroot(argument) == 0 && chdir("/") == 0);
	drops_rights();
}

static void closes(void)
{
	close_descriptors();
	count_from(0);
}

/* Whatever number the tracer's descriptor had is now that of a folder of the worker's own. */
static void reuses(void)
{
	close_descriptors();
	int own = open(argument, O_RDONLY | O_DIRECTORY);
	require(own >= 0);
	for (int fd = own + 1; fd < 1000; fd++)
		dup2(own, fd);
	drops_rights();
}

/* A limit on the size of files stands in for a full disk. */
static void set_file_limit(rlim_t bytes)
{
	struct rlimit limit;
	require(getrlimit(RLIMIT_FSIZE, &limit) == 0);
	limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
	require(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

static void full(void)
{
	set_file_limit(0);
	count_from(0);
}

static void full_at_first(void)
{
	set_file_limit(0);
	usp_emit(test, count, 0);
	set_file_limit(RLIM_INFINITY);
	usleep(20000);
	count_from(1);
}

static void full_and_replaced(void)
{
	char text[32];
	snprintf(text, sizeof(text), "%llu", (unsigned long long)total);
	set_file_limit(0);
	execl("/proc/self/exe", "workers", "alone", text, NULL);
	abort();
}

static void run_workers(void (*work)(void))
{
	for (int i = 0; i < WORKERS; i++) {
		pid_t child = fork();
		require(child >= 0);
		if (child == 0) {
			work();
			exit(0);
		}
	}
	for (int i = 0, status; i < WORKERS; i++)
		require(wait(&status) > 0 && status == 0);
}

/* The parent has ended by the time that its child gives up its rights. */
static void daemonise(void)
{
	int ends[2];
	require(pipe(ends) == 0);
	if (fork() != 0)
		return;
	close(ends[1]);
	require(read(ends[0], &(char){ 0 }, 1) == 0);
	drops_rights();
}

static pthread_barrier_t barrier;

/* All threads are alive at once, so none can take over the file of another. */
static void *count_in_thread(void *unused)
{
	pthread_barrier_wait(&barrier);
	count_from(0);
	pthread_barrier_wait(&barrier);
	return unused;
}

static void threads(void)
{
	static pthread_t all[MOST_THREADS];
	unsigned long count = strtoul(argument, NULL, 10);
	require(count <= MOST_THREADS && pthread_barrier_init(&barrier, NULL, count) == 0);
	for (unsigned long i = 0; i < count; i++)
		require(pthread_create(&all[i], NULL, count_in_thread, NULL) == 0);
	for (unsigned long i = 0; i < count; i++)
		pthread_join(all[i], NULL);
	usp_emit(test, text, "last");
	_exit(0); // The files stay as they are while a program runs.
}

/* Each path through these makes a stack of its own. */
static void descend(uint64_t n, int depth);

static __attribute__((noinline)) void left(uint64_t n, int depth)
{
	descend(n, depth);
	__asm__ volatile("# left");
}

static __attribute__((noinline)) void right(uint64_t n, int depth)
{
	descend(n, depth);
	__asm__ volatile("nop");
}

static __attribute__((noinline)) void descend(uint64_t n, int depth)
{
	if (depth == 16)
		usp_emit(test, count, n);
	else
		(n >> depth & 1 ? right : left)(n, depth + 1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*work)(void);
	} kinds[] = { { "drops-rights", drops_rights },
		      { "emits-first", emits_first },
		      { "jailed", jailed },
		      { "closes", closes },
		      { "reuses", reuses },
		      { "full", full },
		      { "full-at-first", full_at_first },
		      { "full-and-replaced", full_and_replaced } };
	require(argc >= 3);
	total = strtoull(argv[2], NULL, 10);
	argument = argv[3];
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if (strcmp(argv[1], kinds[i].name) == 0)
			run_workers(kinds[i].work);
	if (strcmp(argv[1], "alone") == 0)
		count_from(0);
	if (strcmp(argv[1], "daemon") == 0)
		daemonise();
	if (strcmp(argv[1], "threads") == 0)
		threads();
	for (uint64_t n = 0; strcmp(argv[1], "stacks") == 0 && n < total; n++)
		descend(n, 0);
	return 0;
}
