/* Whom to watch: a command that we start, running processes or threads, or whole CPUs. */
#pragma once

#include "record/system.h"
#include "record/workload.h"

/** As the user wrote it. */
struct usp_target_options {
	const char *const *pids, *const *tids; // Each item is a list.
	size_t pid_count, tid_count;
	const char *app, *cpus, *cgroup;
	bool all_cpus, no_inherit;
};

struct usp_target {
	usp_number_list pids, tids, cpus;
	bool system_wide, inherit;
	bool some_cpus; // `cpus` is not all of them.
	int cgroup_fd;	// Or -1.
	/** NULL if there is no command. With any other target, the command only says for how long to watch. */
	struct usp_workload *workload;
};

/** Also after a failure, the caller deinitialises *out. */
enum usp_status usp_target_init(struct usp_target *out, const struct usp_target_options *options, struct usp_error *err);
void usp_target_deinit(struct usp_target *target);

static inline bool usp_target_attaches(const struct usp_target *target)
{
	return target->pids.count || target->tids.count;
}

static inline bool usp_target_is_workload(const struct usp_target *target)
{
	return !target->system_wide && !usp_target_attaches(target);
}

/** Replaces `out` by the threads that the pids and tids name right now. */
enum usp_status usp_target_threads(const struct usp_target *target, usp_number_list *out, struct usp_error *err);
