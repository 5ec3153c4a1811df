/* The symbol map or jitdump of a process that has a file system, or a process id, of its own. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "symbols/symbolizer.h"
#include "unwind/targets/proc.h"

/** What getpid gives the process: the last of its ids, one for each namespace. */
static int32_t inner_pid(int32_t pid)
{
	int32_t inner = usp_task_status(pid, "NSpid");
	return inner > 0 ? inner : pid;
}

static bool is_folder_at(int fd, const char *path)
{
	struct stat theirs, ours;
	return fstat(fd, &theirs) == 0 && stat(path, &ours) == 0 && theirs.st_dev == ours.st_dev &&
	       theirs.st_ino == ours.st_ino;
}

/** Whether a file was as it is now at a time of CLOCK_MONOTONIC, or within a few samples of it. 0 is now. */
static bool was_written_by(const struct stat *info, uint64_t time)
{
	enum {
		SLACK_NS = 5000000
	};
	int64_t written = usp_file_time(info);
	int64_t age = (int64_t)(usp_now() - time);
	return !time || written <= (int64_t)usp_clock_read(CLOCK_REALTIME) - age + SLACK_NS;
}

void usp_state_enter_container(struct usp_module_state *state, int32_t pid, uint64_t time)
{
	USP_LOCK(state);
	if (state->live.tried)
		return;
	state->live.tried = true;
	const char *path = state->module.path, *our_name = usp_base_name(path);
	char folder[PATH_MAX], rooted[PATH_MAX + 32], name[NAME_MAX + 1];
	snprintf(folder, sizeof(folder), "%.*s", (int)(our_name - path), path);
	snprintf(rooted, sizeof(rooted), "/proc/%d/root%s", pid, folder);
	if (state->module.kind == USP_MODULE_SYMBOL_MAP)
		snprintf(name, sizeof(name), "perf-%d.map", inner_pid(pid));
	else
		snprintf(name, sizeof(name), "%s", our_name);
	// The folder is held, not the file: Java writes its map only as it exits.
	USP_AUTO_CLOSE int fd = open(rooted, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	struct stat info;
	if (fstatat(fd, name, &info, 0) == 0 && was_written_by(&info, time))
		state->live.settled_size = info.st_size;
	if (is_folder_at(fd, folder)) {
		state->live.path = usp_arena_printf(&state->arena, "%s%s", folder, name);
	} else {
		state->live.path = usp_arena_printf(&state->arena, "/proc/self/fd/%d/%s", fd, name);
		state->live.folder = usp_move_fd(&fd);
	}
}
