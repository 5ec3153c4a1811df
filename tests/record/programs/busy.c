/* Usage: busy MODE MILLISECONDS [ARGUMENT]. Each mode burns that much CPU time under stacks that the tests know. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static double milliseconds;

static double thread_milliseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

KEEP void burn(double duration)
{
	for (double end = thread_milliseconds() + duration; thread_milliseconds() < end;)
		for (volatile int i = 0; i < 50000; i++)
			;
}

/* For a build with -shared. */
KEEP void in_library(double duration)
{
	burn(duration);
	NO_TAIL_CALL();
}

KEEP void in_other_library(double duration)
{
	volatile char frame[200] = { 0 };
	burn(duration + frame[0]);
	NO_TAIL_CALL();
}

KEEP void *in_thread(void *unused)
{
	burn(milliseconds);
	NO_TAIL_CALL();
	return unused;
}

KEEP void in_child(void)
{
	burn(milliseconds);
	_exit(0);
}

KEEP int descend(int depth)
{
	volatile char frame[1000] = { 0 };
	if (depth)
		descend(depth - 1);
	else
		burn(milliseconds);
	return frame[depth % 1000];
}

static void run_threads(long count)
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, in_thread, NULL);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static void run_library(const char *path)
{
	void (*function)(double) = dlsym(dlopen(path, RTLD_NOW), "in_library");
	function(milliseconds);
}

static void run_family(char **argv)
{
	if (fork() == 0)
		in_child();
	wait(NULL);
	run_library(argv[3]);
	execl(argv[0], argv[0], "threads", argv[2], "1", NULL);
}

static void *replace_program(void *argv)
{
	burn(milliseconds);
	char **words = argv;
	execl(words[0], words[0], "deep", words[2], "0", NULL);
	return NULL;
}

/* The first thread ends, or is ended by an exec, while another works. */
static void run_without_leader(void *(*work)(void *), char **argv)
{
	pthread_t thread;
	pthread_create(&thread, NULL, work, argv);
	if (work == replace_program)
		pause();
	pthread_exit(NULL);
}

static void run_brief_children(long count)
{
	for (long i = 0; i < count; i++) {
		if (fork() == 0)
			in_child();
		wait(NULL);
	}
}

/* Each of two libraries takes the place of the other. */
static void run_reloads(char **paths)
{
	for (int i = 0; i < 40; i++) {
		void *library = dlopen(paths[i % 2], RTLD_NOW);
		void (*function)(double) = dlsym(library, i % 2 ? "in_other_library" : "in_library");
		function(milliseconds);
		dlclose(library);
	}
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	milliseconds = strtod(argv[2], NULL);
	long number = argc > 3 ? strtol(argv[3], NULL, 10) : 1;
	if (strcmp(argv[1], "wait") == 0) { // Says that it is ready, and goes on after a line of input.
		puts("ready");
		fflush(stdout);
		getchar();
	}
	if (strcmp(argv[1], "family") == 0)
		run_family(argv);
	else if (strcmp(argv[1], "orphan") == 0)
		run_without_leader(in_thread, argv);
	else if (strcmp(argv[1], "usurp") == 0)
		run_without_leader(replace_program, argv);
	else if (strcmp(argv[1], "brief") == 0)
		run_brief_children(number);
	else if (strcmp(argv[1], "reload") == 0 && argc > 4)
		run_reloads(argv + 3);
	else if (strcmp(argv[1], "library") == 0)
		run_library(argv[3]);
	else if (strcmp(argv[1], "deep") == 0)
		descend(number);
	else
		run_threads(number);
	return 0;
}
