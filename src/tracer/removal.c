#include "tracer/removal.h"

#include <dirent.h>
#include <fcntl.h>

#include "tracer/packets.h"
#include "tracer/workers.h"

static void visit_and_remove(int parent, const char *path, void (*visit)(int folder, const char *name))
{
	int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder) {
		usp_close_slot(&fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (*entry->d_name != '.')
			visit(fd, entry->d_name);
	closedir(folder);
	unlinkat(parent, path, AT_REMOVEDIR);
}

static void remove_file(int folder, const char *name)
{
	if (strcmp(name, "metadata") == 0 || usp_is_stream_name(name))
		unlinkat(folder, name, 0);
}

/* Another tracer's folder has a `metadata` too. */
static void remove_if_ours(int folder, const char *name)
{
	char first[PATH_MAX];
	if (usp_tracer_path(first, name, USP_EVENTS_STEM, 1) && faccessat(folder, first, F_OK, 0) == 0)
		visit_and_remove(folder, name, remove_file);
}

static void remove_workers(int gate, const char *name)
{
	if (strcmp(name, USP_WORKERS_TRACES) == 0)
		visit_and_remove(gate, name, remove_if_ours);
}

static void remove_entry(int folder, const char *name)
{
	if (strcmp(name, USP_WORKERS_GATE) == 0)
		visit_and_remove(folder, name, remove_workers);
	else
		remove_if_ours(folder, name);
}

void usp_remove_trace(const char *folder)
{
	visit_and_remove(AT_FDCWD, folder, remove_file);
}

void usp_remove_process_traces(const char *folder)
{
	visit_and_remove(AT_FDCWD, folder, remove_entry);
}
