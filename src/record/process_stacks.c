#include "record/process_stacks.h"

#include <dirent.h>
#include <stdio.h>

#include "symbols/process.h"
#include "unwind/thread.h"

enum {
	PATH_SIZE = 64
};

USP_DEFINE_AUTO(usp_target)

static int compare_tids(const void *a, const void *b)
{
	return USP_COMPARE(((const struct usp_thread_stack *)a)->tid, ((const struct usp_thread_stack *)b)->tid);
}

static enum usp_status list_threads(int32_t pid, struct usp_process_stacks *stacks, struct usp_error *err)
{
	char path[PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *folder = opendir(path);
	if (!folder && errno == ENOENT)
		return usp_fail(err, USP_E_NOT_FOUND, "there is no process %d", pid);
	if (!folder)
		return usp_fail_errno(err, "cannot list the threads of process %d", pid);
	bool listed = true;
	for (const struct dirent *entry; listed && (entry = readdir(folder));) {
		struct usp_thread_stack thread = { .tid = (int32_t)strtol(entry->d_name, NULL, 10) };
		listed = !thread.tid || usp_vec_push(&stacks->threads, thread);
	}
	closedir(folder);
	usp_vec_sort(&stacks->threads, compare_tids);
	return listed ? USP_OK : usp_fail_nomem(err);
}

/** A process whose first thread has ended shows its memory only through the others. */
static enum usp_status open_process(const struct usp_process_stacks_options *options, struct usp_process_stacks *stacks,
				    struct usp_target **out, struct usp_error *err)
{
	int32_t living = options->pid;
	enum usp_status status = usp_target_open_process(living, out, err);
	for (size_t i = 0; status == USP_E_NOT_FOUND && i < stacks->threads.count; i++) {
		living = stacks->threads.items[i].tid;
		status = usp_target_open_process(living, out, err);
	}
	USP_TRY(status);
	return usp_process_space(options->symbolizer, living, &stacks->space, err);
}

static enum usp_status take_thread(const struct usp_process_stacks_options *options, struct usp_target *target,
				   struct usp_frame *frames, struct usp_arena *arena, struct usp_thread_stack *thread,
				   struct usp_error *err)
{
	char comm[USP_THREAD_TEXT_SIZE];
	thread->comm = usp_arena_strdup(arena, usp_thread_read_text(options->pid, thread->tid, "comm", comm));
	if (!thread->comm)
		return usp_fail_nomem(err);
	struct usp_walk_options walk = { .size = sizeof(walk), .mode = options->mode };
	USP_TRY(usp_target_copy_thread(target, thread->tid, &walk, err));
	thread->count = usp_walk(&walk, frames, options->max_frames, &thread->end);
	thread->frames = usp_arena_copy(arena, frames, thread->count * sizeof(*frames));
	return thread->frames ? USP_OK : usp_fail_nomem(err);
}

enum usp_status usp_process_stacks_take(const struct usp_process_stacks_options *options,
					struct usp_process_stacks *out, struct usp_error *err)
{
	USP_AUTO(usp_target) struct usp_target *target = NULL;
	USP_TRY(list_threads(options->pid, out, err));
	USP_TRY(open_process(options, out, &target, err));
	USP_AUTO_FREE struct usp_frame *frames = calloc(options->max_frames, sizeof(*frames));
	if (!frames)
		return usp_fail_nomem(err);

	struct usp_error failure = { USP_E_NOT_FOUND, "the process has ended" };
	size_t kept = 0, walked = 0;
	USP_FOR_EACH(thread, &out->threads) {
		struct usp_error cause;
		enum usp_status status = take_thread(options, target, frames, &out->arena, thread, &cause);
		if (status == USP_E_NOT_FOUND)
			continue;
		if (status != USP_OK) {
			failure = cause;
			thread->failure = usp_arena_strdup(&out->arena, cause.message);
			if (status == USP_E_NOMEM || !thread->failure)
				return usp_fail_nomem(err);
		}
		walked += status == USP_OK;
		out->threads.items[kept++] = *thread;
	}
	out->threads.count = kept;
	return walked ? USP_OK : usp_fail(err, usp_never_ok(failure.status), "%s", failure.message);
}

void usp_process_stacks_deinit(struct usp_process_stacks *stacks)
{
	usp_vec_deinit(&stacks->threads);
	usp_space_unref(stacks->space);
	usp_arena_deinit(&stacks->arena);
}
