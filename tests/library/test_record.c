/* <unspool/record.h>: what it records, and that the calling process stays as it was. */
#include "support/support.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <unspool/profile.h>
#include <unspool/record.h>

#include "base/clock.h"

#define OPTIONS(...) (&(struct usp_record_options){ .size = sizeof(struct usp_record_options), __VA_ARGS__ })
#define SHELL(script) ((const char *const[]){ "sh", "-c", script, NULL })

static const char *const samplers[] = { NULL, "ptrace" };

static struct usp_record_session *start(struct usp_record_options *options)
{
	options->output = test_scratch("perf.data");
	struct usp_record_session *session = NULL;
	assert_ok(usp_record_start(options, &session, &err));
	return session;
}

static struct usp_record_result finish(struct usp_record_session *session)
{
	struct usp_record_result result = { .size = sizeof(result) };
	assert_ok(usp_record_wait(session, &result, &err));
	usp_record_destroy(session);
	return result;
}

struct search {
	const char *function;
	uint64_t samples;
};

static bool find_function(void *context, const struct usp_profile_row *row)
{
	struct search *search = context;
	struct usp_frame_info frame = { .size = sizeof(frame) };
	if (usp_frames_get(row->frames, 0, &frame) && strcmp(frame.function, search->function) == 0)
		search->samples += row->total_samples;
	return true;
}

/* It fails if the file is not whole. */
static uint64_t samples_in(const char *function)
{
	const char *path = test_scratch("perf.data");
	struct usp_trace *trace = NULL;
	struct usp_profile *profile = NULL;
	struct usp_trace_options options = { .size = sizeof(options), .strict = 1 };
	struct search search = { .function = function };
	assert_ok(usp_trace_open(&path, 1, &options, &trace, &err));
	assert_ok(usp_profile_read(trace, NULL, &profile, &err));
	assert_ok(usp_profile_walk(profile, USP_PROFILE_BY_TOTAL, find_function, &search, &err));
	usp_profile_destroy(profile);
	usp_trace_destroy(trace);
	return search.samples;
}

static inline __attribute__((always_inline)) void spin(uint64_t milliseconds)
{
	uint64_t end = usp_clock_read(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000;
	while (usp_clock_read(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 100000; i++)
			;
}

static __attribute__((noinline)) void while_paused(void)
{
	spin(100);
}

static __attribute__((noinline)) void while_sampled(void)
{
	spin(400);
}

static void records_the_caller_once_it_is_resumed(void **state USP_UNUSED)
{
	prctl(PR_SET_PTRACER, getpid()); // Where Yama is on, this lets our own children trace us.
	for (size_t i = 0; i < USP_COUNT(samplers); i++) {
		struct usp_record_session *session =
			start(OPTIONS(.pid = getpid(), .flags = USP_RECORD_PAUSED, .sampler = samplers[i]));
		while_paused();
		usp_record_resume(session);
		while_sampled();
		usp_record_stop(session);
		struct usp_record_result result = finish(session);
		assert_int_equal(result.exit_status, -1);
		assert_int_equal(samples_in("while_paused"), 0);
		assert_in_range(samples_in("while_sampled"), result.samples / 2 + 1, result.samples);
	}
}

static void do_nothing(int number USP_UNUSED)
{
}

static void leaves_the_caller_as_it_was(void **state USP_UNUSED)
{
	struct rlimit original, during;
	getrlimit(RLIMIT_NOFILE, &original);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 200, original.rlim_max });
	signal(SIGCHLD, do_nothing);
	for (size_t i = 0; i < USP_COUNT(samplers); i++) {
		pid_t other = fork();
		if (other == 0)
			_exit(5);
		int ends[2];
		require(other > 0 && pipe2(ends, O_CLOEXEC) == 0);
		struct usp_record_session *session =
			start(OPTIONS(.command = SHELL("exec sleep 600"), .sampler = samplers[i]));

		close(ends[1]); // The recorder must not hold a copy.
		assert_int_equal(USP_RETRY(poll(&(struct pollfd){ .fd = ends[0] }, 1, 60000)), 1);
		close(ends[0]);
		getrlimit(RLIMIT_NOFILE, &during);
		assert_int_equal(during.rlim_cur, 200);
		sigset_t mask;
		sigprocmask(SIG_SETMASK, NULL, &mask);
		assert_true(sigisemptyset(&mask));
		assert_ptr_equal(signal(SIGCHLD, do_nothing), do_nothing);

		usp_record_stop(session);
		assert_int_equal(finish(session).exit_status, 128 + SIGTERM);
		int status = 0;
		assert_int_equal(wait(&status), other);
		assert_int_equal(WEXITSTATUS(status), 5);
		assert_int_equal(wait(NULL), -1);
	}
	signal(SIGCHLD, SIG_DFL);
	setrlimit(RLIMIT_NOFILE, &original);
}

static void gives_the_exit_status_to_a_caller_that_ignores_children(void **state USP_UNUSED)
{
	signal(SIGCHLD, SIG_IGN);
	for (size_t i = 0; i < USP_COUNT(samplers); i++) {
		struct usp_record_session *session = start(OPTIONS(.command = SHELL("exit 9"), .sampler = samplers[i]));
		assert_ok(usp_record_wait(session, NULL, &err));
		usp_record_stop(session); // It is too late, and does no harm.
		assert_int_equal(finish(session).exit_status, 9);
	}
	signal(SIGCHLD, SIG_DFL);
}

static void stops_after_the_duration_or_when_it_is_destroyed(void **state USP_UNUSED)
{
	assert_int_equal(finish(start(OPTIONS(.command = SHELL("exec sleep 600"), .duration_ns = 1000000))).exit_status,
			 128 + SIGTERM);
	struct usp_record_session *session = start(OPTIONS(.pid = getpid(), .flags = USP_RECORD_COMPRESS));
	while_sampled();
	usp_record_destroy(session);
	assert_true(samples_in("while_sampled") > 0);
}

static void completes_the_file_if_the_caller_dies(void **state USP_UNUSED)
{
	test_scratch("perf.data");	  // The folder is made once, and by us.
	prctl(PR_SET_CHILD_SUBREAPER, 1); // So that we can wait for the recorder too.
	pid_t caller = fork();
	if (caller == 0) {
		struct usp_record_session *session;
		if (usp_record_start(OPTIONS(.pid = getppid(), .output = test_scratch("perf.data")), &session, NULL))
			_exit(1);
		raise(SIGKILL);
	}
	int status = 0;
	assert_int_equal(waitpid(caller, &status, 0), caller);
	assert_true(WIFSIGNALED(status));
	assert_true(wait(NULL) > 0);
	prctl(PR_SET_CHILD_SUBREAPER, 0);
	assert_int_equal(samples_in("while_sampled"), 0);
}

static void refuses_mistakes(void **state USP_UNUSED)
{
	const char *path = test_scratch("refused.data");
	const struct usp_record_options *wrong[] = {
		NULL,
		&(struct usp_record_options){ .output = path, .command = SHELL("") },
		OPTIONS(.command = SHELL("")),
		OPTIONS(.output = path),
		OPTIONS(.output = path, .pid = -1),
		OPTIONS(.output = path, .command = (const char *const[]){ NULL }),
		OPTIONS(.output = path, .command = SHELL(""), .pid = getpid()),
		OPTIONS(.output = path, .command = SHELL(""), .flags = 1 << 30),
		OPTIONS(.output = path, .command = SHELL(""), .sampler = "none"),
		OPTIONS(.output = path, .command = SHELL(""), .sampler = "ptrace", .event = "page-faults"),
	};
	for (size_t i = 0; i < USP_COUNT(wrong); i++) {
		struct usp_record_session *session = NULL;
		assert_int_equal(usp_record_start(wrong[i], &session, NULL), USP_E_INVALID);
		assert_null(session);
	}
	assert_int_equal(access(path, F_OK), -1);
	assert_int_equal(wait(NULL), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_the_caller_once_it_is_resumed),
		cmocka_unit_test(leaves_the_caller_as_it_was),
		cmocka_unit_test(gives_the_exit_status_to_a_caller_that_ignores_children),
		cmocka_unit_test(stops_after_the_duration_or_when_it_is_destroyed),
		cmocka_unit_test(completes_the_file_if_the_caller_dies),
		cmocka_unit_test(refuses_mistakes),
	};
	return RUN_TESTS(tests);
}
