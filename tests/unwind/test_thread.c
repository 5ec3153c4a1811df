/* Stopping a thread just as it goes away. Each test tries a race often enough to meet it. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "support/support.h"
#include "unwind/thread.h"

enum {
	ROUNDS = 20,
	ARGUMENTS = 20000, // Copying them draws out the part of an exec in which a tracer can still attach.
	DELAY_STEP_US = 100,
	PATIENCE_S = 60,
};

static void stop_and_release(int pid, int tid)
{
	int signal;
	if (usp_thread_stop(pid, tid, &signal, NULL) == USP_OK)
		usp_thread_release(tid, signal);
}

static int wait_status(int pid)
{
	int status = 0;
	alarm(PATIENCE_S);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	alarm(0);
	return status;
}

static void *announce_and_exec(void *channel)
{
	static char *arguments[ARGUMENTS + 1];
	for (size_t i = 0; i < ARGUMENTS; i++)
		arguments[i] = "true";
	int tid = gettid();
	if (write(*(int *)channel, &tid, sizeof(tid)) == sizeof(tid))
		execv("/bin/true", arguments);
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
		stop_and_release(pid, tid);
		assert_int_equal(wait_status(pid), 0);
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
		stop_and_release(pid, pid);
		assert_int_equal(WTERMSIG(wait_status(pid)), SIGKILL);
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
