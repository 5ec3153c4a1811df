/* scenarios NAME [ARGUMENT...] does one thing that a traced program may do. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "events.h"

static char **arguments;

static uint64_t number(int index)
{
	return strtoull(arguments[index], NULL, 10);
}

static void require(bool condition)
{
	if (!condition)
		abort();
}

static __attribute__((noinline)) void count(void)
{
	for (uint64_t i = 0, end = number(0); i < end; i++) {
		errno = EDOM;
		usp_emit(test, count, i);
		require(errno == EDOM);
	}
}

static void *count_in_thread(void *unused)
{
	prctl(PR_SET_NAME, "counter");
	count();
	return unused;
}

static void threads(void)
{
	for (uint64_t round = number(1); round; round--) {
		pthread_t pair[2];
		for (int i = 0; i < 2; i++)
			require(pthread_create(&pair[i], NULL, count_in_thread, NULL) == 0);
		for (int i = 0; i < 2; i++)
			pthread_join(pair[i], NULL);
	}
}

/* The child is killed at a moment that it does not choose. Prints how many events it is known to have emitted. */
static void killed(void)
{
	_Atomic uint64_t *done = mmap(NULL, sizeof(*done), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = fork();
	require(child >= 0);
	if (child == 0) {
		for (uint64_t i = 0, end = number(0) + 20000; i < end; *done = ++i)
			usp_emit(test, count, i);
		pause();
	}
	while (*done < number(0))
		usleep(10);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	printf("%llu\n", (unsigned long long)*done);
}

static volatile sig_atomic_t signals_seen;

static void on_timer(int signal)
{
	(void)signal;
	usp_emit(test, bare); // NOLINT(bugprone-signal-handler)
	signals_seen++;
}

static void signals(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_timer }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	uint64_t emitted = 0;
	while (signals_seen < 100)
		usp_emit(test, count, emitted++);
	signal(SIGALRM, SIG_IGN);
	printf("%llu %d\n", (unsigned long long)emitted, signals_seen);
}

static void family(void)
{
	usp_emit(test, text, "before");
	pid_t child = fork();
	if (child == 0) {
		usp_emit(test, text, "child");
		execl("/proc/self/exe", "scenarios", "count", "1", NULL);
		abort();
	}
	waitpid(child, NULL, 0);
	usp_emit(test, text, "after");
}

static void plugins(void)
{
	for (char **path = arguments; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);
		require(library);
		((void (*)(void))dlsym(library, "greet"))();
		dlclose(library);
	}
	usp_emit(test, numbers, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 100, 0);
}

/* A limit on the size of files stands in for a full disk, which is emptied at the end. */
static void full(void)
{
	struct rlimit limit;
	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 100000, limit.rlim_max });
	count();
	setrlimit(RLIMIT_FSIZE, &limit);
	usleep(20000);
	usp_emit(test, nested, NULL, NULL, (const uint16_t *)arguments, USP_MAX_EVENT_SIZE);
	usp_emit(test, bare);
}

static void clocks(void)
{
	for (int i = 0; i < 100000; i++) {
		struct timespec now;
		clock_gettime(CLOCK_MONOTONIC, &now);
		usp_emit(test, count, now.tv_sec * UINT64_C(1000000000) + now.tv_nsec);
		if (i % 20000 == 0)
			usleep(3000);
	}
}

static void control(void)
{
	struct usp_tracer_options options = { .size = sizeof(options), .folder = arguments[0], .events = "test:b*" };
	for (int round = 0; round < 2; round++) {
		require(usp_tracer_status(NULL) == USP_E_NOT_FOUND && usp_tracer_start(&options, NULL) == USP_OK);
		require(usp_tracer_start(&options, NULL) == USP_E_EXISTS && !usp_enabled(test, text));
		require(usp_tracer_enable("test:te?t, other:*", true, NULL) == USP_OK);
		usp_emit(test, text, "on");
		usp_tracer_enable("test:text", false, NULL);
		usp_emit(test, text, "off");
		usp_emit(test, bare);
		usp_tracer_stop();
		usp_emit(test, bare);
	}
}

static void status(void)
{
	struct usp_error err;
	usp_emit(test, bare);
	puts(usp_tracer_status(&err) == USP_OK ? "tracing" : err.message);
}

/* As a binding would, and as one would that was built against a later header. */
static void dynamic(void)
{
	static struct usp_tracepoint tracepoints[300];
	struct {
		struct usp_field_decl known;
		uint64_t later;
	} fields[] = { { { sizeof(*fields), USP_KIND_SIGNED, USP_SHAPE_VALUE, 4, 0, 0, "a b\"", NULL }, 0 },
		       { { sizeof(*fields), USP_KIND_SIGNED, USP_SHAPE_VALUE, 4, 4, 0, "a_b_", NULL }, 0 } };
	char name[32];
	struct usp_event_decl event = { sizeof(event), 2, "made", name, NULL, &fields->known };
	for (int32_t i = 0; i < 300; i++) {
		snprintf(name, sizeof(name), "\"%d\\\n", i);
		require(usp_tracepoint_attach(&tracepoints[i], &event, NULL) == USP_OK);
		usp_tracepoint_write(&tracepoints[i], (int32_t[]){ i, -i });
		usp_tracepoint_detach(&tracepoints[i]);
	}
	struct usp_tracepoint refused = { 0 };
	fields[1].later = 1;
	require(usp_tracepoint_attach(&refused, &event, NULL) == USP_E_INVALID);
	fields[0].known.width = 3;
	require(usp_tracepoint_attach(&refused, &event, NULL) == USP_E_INVALID);
	event.field_count = 17;
	require(usp_tracepoint_attach(&refused, &event, NULL) == USP_E_LIMIT);
	usp_tracepoint_write(&refused, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = { { "count", count },	  { "threads", threads }, { "killed", killed },	 { "signals", signals },
			  { "family", family },	  { "plugins", plugins }, { "full", full },	 { "clocks", clocks },
			  { "control", control }, { "status", status },	  { "dynamic", dynamic } };
	arguments = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (strcmp(argv[1], scenarios[i].name) == 0) {
			scenarios[i].run();
			return 0;
		}
	}
	return 2;
}
