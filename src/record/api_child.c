/* Runs the recorder in a fork of the library's caller. No handler of the caller's may run here, its descriptors may not
 * be held open, and its buffers may not be flushed, so this process leaves by _exit. */
#include "record/api_child.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"

#define GRACE_NS (2 * USP_NS_PER_S)

struct child {
	int channel;
	usp_number_list inherited; // The caller's descriptors.
	struct usp_recorder *recorder;
	pthread_t listener;
	bool listens;
};

/* A caller that is not waiting reads nothing, and that must not hold up the recording. Over a hundred fit. */
static void send_notice(void *context, const char *message)
{
	const struct child *child = context;
	struct usp_child_report report = { .news = USP_CHILD_NOTICE };
	snprintf(report.notice, sizeof(report.notice), "%s", message);
	size_t size = offsetof(struct usp_child_report, notice) + strlen(report.notice) + 1;
	send(child->channel, &report, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void send_report(const struct child *child, const struct usp_child_report *report)
{
	USP_RETRY(send(child->channel, report, offsetof(struct usp_child_report, notice), MSG_NOSIGNAL));
}

/* As an exec would. An ignored SIGCHLD goes too, since it would lose the command's exit status. */
static void forget_handlers(void)
{
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) == 0 && (action.sa_handler != SIG_IGN || number == SIGCHLD))
			sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	}
}

/* The standard three stay, so that no file of ours gets one of their numbers. */
static enum usp_status list_inherited(struct child *child, struct usp_error *err)
{
	DIR *folder = opendir("/proc/self/fd");
	if (!folder)
		return usp_fail_errno(err, "/proc/self/fd");
	bool had_memory = true;
	for (const struct dirent *entry; had_memory && (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd > STDERR_FILENO && fd != child->channel && fd != dirfd(folder))
			had_memory = usp_vec_push(&child->inherited, fd);
	}
	closedir(folder);
	return had_memory ? USP_OK : usp_fail_nomem(err);
}

/* The end of the channel means that the caller has gone. */
static void *listen_for_requests(void *argument)
{
	const struct child *child = argument;
	uint8_t request;
	while (USP_RETRY(recv(child->channel, &request, sizeof(request), 0)) > 0)
		usp_recorder_request(child->recorder, request);
	usp_recorder_request(child->recorder, USP_RECORDER_STOP);
	return NULL;
}

static enum usp_status start(struct child *child, struct usp_recorder_options options, const sigset_t *mask,
			     struct usp_error *err)
{
	options.notices = (struct usp_notices){ send_notice, child };
	forget_handlers();
	USP_TRY(list_inherited(child, err));

	// The command is forked under the caller's mask. We take no signals: Ctrl-C is for the caller to act on.
	sigset_t all;
	pthread_sigmask(SIG_SETMASK, mask, &all);
	enum usp_status status = usp_recorder_create(&options, &child->recorder, err);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	USP_TRY(status);

	prctl(PR_SET_NAME, "unspool record");
	USP_TRY(usp_thread_start(&child->listener, listen_for_requests, child, err));
	child->listens = true;
	USP_TRY(usp_recorder_start(child->recorder, err));
	// Only now, because the output may be named by one of them, as /dev/fd/3 is.
	USP_FOR_EACH(fd, &child->inherited)
		close(*fd);
	send_report(child, &(struct usp_child_report){ .news = USP_CHILD_STARTED });
	return USP_OK;
}

/* Returns its exit status, or -1. */
static int end_command(struct usp_recorder *recorder)
{
	struct usp_workload *command = usp_recorder_workload(recorder);
	if (!command)
		return -1;
	if (!usp_workload_wait(command, false))
		kill(command->pid, SIGTERM);
	const struct usp_subject *subject = &usp_recorder_recording(recorder)->sampling->subject;
	uint64_t deadline = usp_now() + GRACE_NS;
	while (!command->ended && usp_now() < deadline)
		usp_subject_await(subject, deadline);
	return command->ended ? usp_workload_exit_status(command) : -1;
}

static enum usp_status record(struct child *child, struct usp_record_result *result, struct usp_error *err)
{
	for (bool done = false; !done;)
		USP_TRY(usp_recorder_step(child->recorder, &done, err));
	USP_TRY(usp_recorder_finish(child->recorder, err));
	const struct usp_record_totals *totals = &usp_recorder_recording(child->recorder)->totals;
	usp_stack_health_explain(&totals->health, &(struct usp_notices){ send_notice, child });
	result->samples = totals->samples;
	result->lost = totals->lost;
	result->exit_status = end_command(child->recorder);
	return USP_OK;
}

static void child_deinit(struct child *child)
{
	if (child->listens) {
		shutdown(child->channel, SHUT_RD);
		pthread_join(child->listener, NULL);
	}
	usp_recorder_destroy(child->recorder);
	usp_vec_deinit(&child->inherited);
}

void usp_child_record(const struct usp_recorder_options *options, int channel, const sigset_t *mask)
{
	struct child child = { .channel = channel };
	struct usp_child_report end = { .news = USP_CHILD_ENDED };
	end.error.status = start(&child, *options, mask, &end.error);
	if (end.error.status == USP_OK)
		end.error.status = record(&child, &end.result, &end.error);
	child_deinit(&child);
	send_report(&child, &end);
	_exit(0);
}
