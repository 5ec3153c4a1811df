#include "cli/target_options.h"

#include <signal.h>

#include "cli/message.h"

enum { GRACE_MS = 1000, POLL_MS = 5 };

cli_list cli_events;
static cli_list pids, tids;
static struct usp_target_options target;

const struct cli_option cli_target_option_table[] = {
	{ "event", 'e', "EVENT,...", "in perf's syntax; 'unspool list' shows them. May repeat", .list = &cli_events },
	{ "pid", 'p', "PID,...", "running processes, with all their threads", .list = &pids },
	{ "tid", 't', "TID,...", "running threads", .list = &tids },
	{ "app", 0, "PACKAGE", "the running processes of an Android app", .text = &target.app },
	{ "all-cpus", 'a', NULL, "everything that runs", .on = &target.all_cpus },
	{ "cpu", 'C', "CPU,...", "only on these CPUs; without -p or -t, all that runs there", .text = &target.cpus },
	{ "cgroup", 'G', "NAME", "all that runs in a cgroup", .text = &target.cgroup },
	{ "no-inherit", 'i', NULL, "leave out new threads and children", .on = &target.no_inherit },
	{ 0 },
};

struct usp_target_options cli_target(void)
{
	target.pids = pids.items;
	target.pid_count = pids.count;
	target.tids = tids.items;
	target.tid_count = tids.count;
	return target;
}

static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP };
static void (*on_stop)(void);
static volatile sig_atomic_t caught, from_terminal;

static void catch_stop(int number, siginfo_t *info, void *context USP_UNUSED)
{
	int saved = errno;
	caught = number;
	from_terminal = info->si_code == SI_KERNEL;
	on_stop();
	errno = saved;
}

void cli_catch_stop_signals(void (*stop)(void))
{
	on_stop = stop;
	for (size_t i = 0; i < USP_COUNT(stop_signals); i++) {
		struct sigaction action = { .sa_sigaction = catch_stop, .sa_flags = SA_SIGINFO | SA_RESTART }, before;
		// nohup ignores SIGHUP on purpose. A shell ignores SIGINT for any background job, which a script then stops by it.
		if (sigaction(stop_signals[i], &action, &before) == 0 && before.sa_handler == SIG_IGN && stop_signals[i] == SIGHUP)
			sigaction(SIGHUP, &before, NULL);
	}
	// These become errors of a write, which we report.
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
}

static bool ends_soon(struct usp_workload *workload)
{
	for (int waited = 0; waited < GRACE_MS && !usp_workload_wait(workload, false); waited += POLL_MS)
		usleep(POLL_MS * 1000);
	return workload->ended;
}

int cli_await_workload(struct usp_workload *workload, bool end_it)
{
	for (size_t i = 0; i < USP_COUNT(stop_signals); i++)
		signal(stop_signals[i], SIG_DFL);
	if (!workload)
		return CLI_SUCCESS;
	// The terminal has sent its signal to the command already.
	if (caught && !from_terminal && !usp_workload_wait(workload, false))
		kill(workload->pid, caught);
	bool terminated = caught ? !ends_soon(workload) : end_it && !usp_workload_wait(workload, false);
	if (terminated)
		kill(workload->pid, SIGTERM);
	usp_workload_wait(workload, true);
	int status = usp_workload_exit_status(workload);
	if (terminated && status == 128 + SIGTERM)
		return caught ? 128 + caught : CLI_SUCCESS;
	return status;
}
