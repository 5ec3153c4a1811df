/* Stopping a thread just as it goes away. Each test tries a race often enough to meet it. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "support/support.h"
#include "unwind/targets/proc.h"
#include "unwind/targets/thread.h"

enum {
	ROUNDS = 20,
	ARGUMENTS = 20000, // Copying them draws out the part of an exec in which a tracer can still attach.
	DELAY_STEP_US = 100,
};

/** False unless the thread was stopped, or is said to have ended. */
static bool stop_and_release(int pid, int tid)
{
	int signal;
	enum usp_status status = usp_thread_stop(pid, tid, &signal, NULL);
	if (status == USP_OK)
		usp_thread_release(tid, signal);
	return status == USP_OK || status == USP_E_NOT_FOUND;
}

static void assert_was_killed(int pid)
{
	int status = 0;
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(WTERMSIG(status), SIGKILL);
}

static void *announce_and_exec(void *channel)
{
	static char *arguments[ARGUMENTS + 1];
	for (size_t i = 0; i < ARGUMENTS; i++)
		arguments[i] = "1";
	int tid = gettid();
	if (write(*(int *)channel, &tid, sizeof(tid)) == sizeof(tid))
		execv("/bin/sleep", arguments);
	_exit(1);
}

static void test_exec_changes_its_id(USP_UNUSED void **state)
{
	for (int round = 0; round < ROUNDS; round++) {
		int channel[2], tid;
		require(pipe(channel) == 0);
		int pid = fork();
		require(pid >= 0);
		if (pid == 0) {
			pthread_t thread;
			_exit(pthread_create(&thread, NULL, announce_and_exec, &channel[1]) || pause());
		}
		close(channel[1]);
		require(read(channel[0], &tid, sizeof(tid)) == sizeof(tid));
		close(channel[0]);
		usleep(round * DELAY_STEP_US);
		bool understood = stop_and_release(pid, tid);
		int tracer = usp_task_status(pid, "TracerPid");
		kill(pid, SIGKILL);
		assert_true(understood);
		assert_int_equal(tracer, 0);
		assert_was_killed(pid);
	}
}

static void test_own_child_keeps_its_status(USP_UNUSED void **state)
{
	for (int round = 0; round < ROUNDS; round++) {
		int pid = fork();
		require(pid >= 0);
		if (pid == 0)
			_exit(pause());
		kill(pid, SIGKILL);
		assert_true(stop_and_release(pid, pid));
		assert_was_killed(pid);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_exec_changes_its_id),
		cmocka_unit_test(test_own_child_keeps_its_status),
	};
	return RUN_TESTS(tests);
}
