/* Processes and threads. */
#include "symbols/space.h"
#include "symbols/state.h"

enum {
	REMEMBERED_EXITS = 4096
};

struct thread {
	int32_t pid;
	const char *name;
	uint64_t exit; // The number of its exit, from 1; 0 while it lives.
};

struct process {
	struct usp_space *space;
	size_t threads;
};

struct usp_machine {
	struct usp_symbolizer *symbolizer;
	struct usp_map threads, processes;
	int32_t exited[REMEMBERED_EXITS];
	uint64_t exits;
};

struct usp_machine *usp_machine_create(struct usp_symbolizer *symbolizer)
{
	struct usp_machine *machine = calloc(1, sizeof(*machine));
	if (machine)
		machine->symbolizer = symbolizer;
	return machine;
}

static void free_process(struct process *process)
{
	if (process)
		usp_space_unref(process->space);
	free(process);
}

void usp_machine_destroy(struct usp_machine *machine)
{
	if (!machine)
		return;
	for (size_t i = 0; i < machine->threads.capacity; i++)
		free((void *)(uintptr_t)machine->threads.entries[i].value);
	for (size_t i = 0; i < machine->processes.capacity; i++)
		free_process((void *)(uintptr_t)machine->processes.entries[i].value);
	usp_map_deinit(&machine->threads);
	usp_map_deinit(&machine->processes);
	free(machine);
}

static void *find_or_add(struct usp_map *map, int32_t id, size_t size)
{
	void *found = usp_map_get_pointer(map, id);
	if (found)
		return found;
	USP_AUTO_FREE void *added = calloc(1, size);
	return added && usp_map_set_pointer(map, id, added) ? USP_MOVE(added) : NULL;
}

static void forget_thread(struct usp_machine *machine, int32_t tid)
{
	USP_AUTO_FREE struct thread *thread = usp_map_get_pointer(&machine->threads, tid);
	struct process *process = thread ? usp_map_get_pointer(&machine->processes, thread->pid) : NULL;
	usp_map_remove(&machine->threads, tid);
	if (process && --process->threads == 0) {
		usp_map_remove(&machine->processes, thread->pid);
		free_process(process);
	}
}

static struct thread *live_thread(struct usp_machine *machine, int32_t pid, int32_t tid)
{
	struct thread *thread = usp_map_get_pointer(&machine->threads, tid);
	if (!thread || thread->pid != pid) {
		forget_thread(machine, tid);
		struct process *process = find_or_add(&machine->processes, pid, sizeof(*process));
		thread = process ? find_or_add(&machine->threads, tid, sizeof(*thread)) : NULL;
		if (!thread)
			return NULL;
		thread->pid = pid;
		process->threads++;
	}
	thread->exit = 0;
	return thread;
}

bool usp_machine_map(struct usp_machine *machine, int32_t pid, const struct usp_mapping *mapping)
{
	struct process *process = find_or_add(&machine->processes, pid, sizeof(*process));
	return process && usp_space_map(&process->space, mapping);
}

static void replace_space(struct usp_machine *machine, int32_t pid, struct usp_space *space)
{
	struct process *process = usp_map_get_pointer(&machine->processes, pid);
	usp_space_ref(space);
	usp_space_unref(process->space);
	process->space = space;
}

bool usp_machine_comm(struct usp_machine *machine, int32_t pid, int32_t tid, const char *comm, bool exec)
{
	struct thread *thread = live_thread(machine, pid, tid);
	if (!thread)
		return false;
	thread->name = usp_intern_string(&machine->symbolizer->strings, comm);
	if (exec)
		replace_space(machine, pid, NULL);
	return thread->name;
}

bool usp_machine_fork(struct usp_machine *machine, int32_t pid, int32_t tid, int32_t parent_pid, int32_t parent_tid,
		      bool copy_space)
{
	const char *name = usp_machine_thread_name(machine, parent_pid, parent_tid);
	struct thread *thread = live_thread(machine, pid, tid);
	if (!thread)
		return false;
	thread->name = name ?: thread->name;
	if (pid != parent_pid && pid == tid && copy_space)
		replace_space(machine, pid, usp_machine_space(machine, parent_pid));
	return true;
}

void usp_machine_exit(struct usp_machine *machine, int32_t pid USP_UNUSED, int32_t tid)
{
	struct thread *thread = usp_map_get_pointer(&machine->threads, tid);
	if (!thread)
		return;
	thread->exit = ++machine->exits;
	int32_t *oldest = &machine->exited[machine->exits % REMEMBERED_EXITS];
	const struct thread *gone = usp_map_get_pointer(&machine->threads, *oldest);
	if (gone && gone->exit && gone->exit + REMEMBERED_EXITS == machine->exits)
		forget_thread(machine, *oldest);
	*oldest = tid;
}

struct usp_space *usp_machine_space(struct usp_machine *machine, int32_t pid)
{
	const struct process *process = usp_map_get_pointer(&machine->processes, pid);
	return process ? process->space : NULL;
}

const char *usp_machine_thread_name(struct usp_machine *machine, int32_t pid, int32_t tid)
{
	const struct thread *thread = usp_map_get_pointer(&machine->threads, tid);
	if (!thread || !thread->name)
		thread = usp_map_get_pointer(&machine->threads, pid);
	return thread ? thread->name : NULL;
}
