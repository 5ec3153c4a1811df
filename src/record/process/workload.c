#include "record/process/workload.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
	NOT_RUNNABLE = 126,
	NOT_FOUND = 127
};

__attribute__((noreturn)) static void run_child(int channel, char *const *argv, char *const *environment,
						bool quiet_stdout)
{
	char go;
	if (USP_RETRY(read(channel, &go, 1)) != 1)
		_exit(1);
	for (; environment && *environment; environment++)
		putenv(*environment);
	if (quiet_stdout)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	execvp(argv[0], argv);
	int cause = errno;
	send(channel, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(1);
}

enum usp_status usp_workload_prepare(struct usp_workload *workload, char *const *argv, char *const *environment,
				     bool quiet_stdout, struct usp_error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return usp_fail_errno(err, "cannot start %s", argv[0]);
	USP_AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	pid_t pid = fork();
	if (pid < 0)
		return usp_fail_errno(err, "cannot start %s", argv[0]);
	if (pid == 0) {
		close(ours);
		run_child(theirs, argv, environment, quiet_stdout);
	}
	*workload = (struct usp_workload){ .name = argv[0], .pid = pid, .channel = usp_move_fd(&ours) };
	return USP_OK;
}

enum usp_status usp_workload_release(struct usp_workload *workload, struct usp_error *err)
{
	USP_AUTO_CLOSE int channel = usp_move_fd(&workload->channel);
	int cause;
	// The exec closes the other end, so there is something to read only if it failed.
	if (send(channel, "", 1, MSG_NOSIGNAL) != 1 || USP_RETRY(read(channel, &cause, sizeof(cause))) != sizeof(cause))
		return USP_OK;
	workload->failure = cause == ENOENT || cause == ENOTDIR ? NOT_FOUND : NOT_RUNNABLE;
	if (cause == ENOENT && !strchr(workload->name, '/'))
		return usp_fail(err, USP_E_NOT_FOUND, "%s: command not found", workload->name);
	errno = cause;
	return usp_fail_errno(err, "cannot run %s", workload->name);
}

void usp_workload_reaped(struct usp_workload *workload, int wait_status, const struct rusage *usage)
{
	workload->usage = *usage;
	workload->wait_status = wait_status;
	workload->ended = true;
}

bool usp_workload_wait(struct usp_workload *workload, bool block)
{
	for (int status = 0; !workload->ended;) {
		struct rusage usage = { 0 };
		if (USP_RETRY(wait4(workload->pid, &status, block ? 0 : WNOHANG, &usage)) == 0)
			return false;
		if (!WIFSTOPPED(status))
			usp_workload_reaped(workload, status, &usage);
		status = 0;
	}
	return true;
}

int usp_workload_watch(const struct usp_workload *workload)
{
	return syscall(SYS_pidfd_open, workload->pid, 0);
}

int usp_workload_exit_status(const struct usp_workload *workload)
{
	int status = workload->wait_status;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void usp_workload_deinit(struct usp_workload *workload)
{
	if (workload->pid <= 0 || (workload->channel < 0 && !workload->failure))
		return;
	usp_close_slot(&workload->channel);
	usp_workload_wait(workload, true);
}
