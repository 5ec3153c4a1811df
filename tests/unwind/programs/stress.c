/* Timer signals walk while threads load and unload libraries, allocate, fork, and walk themselves.
 * Usage: stress PLUGIN... Prints how many stacks the handler walked, and how many of those were complete. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <unspool/unwind.h>

#define KEEP __attribute__((noinline))
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition "\n", sizeof(#condition)))

#ifdef WITHOUT_TIMER
#define WANTED_SAMPLES 0
#else
#define WANTED_SAMPLES 1500
#endif
#define WANTED_ROUNDS 50

static char **plugins;
static int plugin_count;
static atomic_long samples, complete;
static __thread struct usp_snapshot root; // The thread's stack outside its loop.

static void fail(const char *text, size_t size)
{
	_exit(write(STDERR_FILENO, text, size) > 0 ? 1 : 2);
}

static bool ends_in_root(const struct usp_snapshot *walk)
{
	for (uint32_t i = 1; i < root.count; i++)
		if (walk->count < i || walk->frames[walk->count - i].pc != root.frames[root.count - i].pc)
			return false;
	return walk->end == USP_END_ROOT;
}

/** Startup code without tables may cut a stack short, but what tables gave must be right, whichever cache served it. */
static void on_timer(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	if (!root.count)
		return;
	struct usp_registers registers;
	struct usp_snapshot cached, exact;
	usp_registers_from_context(context, &registers);
	struct usp_walk_options options = { .size = sizeof(options), .cache = samples++ % 2, .registers = &registers };
	int saved = errno;
	usp_snapshot_take(&options, &cached);
	options.mode = USP_UNWIND_DWARF;
	usp_snapshot_take(&options, &exact);
	CHECK(errno == saved);
	CHECK(cached.count >= exact.count);
	for (uint32_t i = 0; i < exact.count; i++)
		CHECK(cached.frames[i].pc == exact.frames[i].pc);
	CHECK(exact.end != USP_END_ROOT || ends_in_root(&exact));
	complete += ends_in_root(&cached);
}

KEEP static void walk_here(void)
{
	struct usp_snapshot walk;
	usp_snapshot_take(NULL, &walk);
	CHECK(ends_in_root(&walk));
}

static void load(long round)
{
	static pthread_mutex_t loader = PTHREAD_MUTEX_INITIALIZER; // ThreadSanitizer cannot see the loader's own lock.
	pthread_mutex_lock(&loader);
	void *library = dlopen(plugins[round % plugin_count], RTLD_NOW);
	pthread_mutex_unlock(&loader);
	CHECK(library);
	((void (*)(void (*)(void)))dlsym(library, "plugin_call"))(walk_here);
	pthread_mutex_lock(&loader);
	dlclose(library);
	pthread_mutex_unlock(&loader);
}

static void allocate(long round)
{
	void *volatile block = malloc(1 + round * 7919 % 300000);
	walk_here();
	free(block);
}

static void spawn(long round)
{
	int status = -1;
	pid_t child = fork();
	if (child == 0) {
		walk_here();
		_exit((int)(round % 100));
	}
	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	CHECK(WIFEXITED(status) && WEXITSTATUS(status) == round % 100);
}

static void set_timer_signal(int how)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGALRM);
	pthread_sigmask(how, &set, NULL);
}

static void *repeat(void *job)
{
	usp_snapshot_take(NULL, &root);
	CHECK(root.end == USP_END_ROOT);
	set_timer_signal(SIG_UNBLOCK);
	for (long round = 0; samples < WANTED_SAMPLES || round < WANTED_ROUNDS; round++)
		((void (*)(long))job)(round);
	set_timer_signal(SIG_BLOCK);
	return NULL;
}

int main(int argc, char **argv)
{
	plugins = argv + 1;
	plugin_count = argc - 1;
	set_timer_signal(SIG_BLOCK);
	sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART }, NULL);
	if (WANTED_SAMPLES)
		setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 300 }, { 0, 300 } }, NULL);

	void (*jobs[])(long) = { load, allocate, spawn, load };
	pthread_t threads[sizeof(jobs) / sizeof(*jobs)];
	for (size_t i = 0; i < sizeof(jobs) / sizeof(*jobs); i++)
		CHECK(pthread_create(&threads[i], NULL, repeat, (void *)jobs[i]) == 0);
	for (size_t i = 0; i < sizeof(jobs) / sizeof(*jobs); i++)
		pthread_join(threads[i], NULL);
	printf("%ld %ld\n", samples, complete);
	return 0;
}
