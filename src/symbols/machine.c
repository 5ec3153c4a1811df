#include "symbols/space.h"

#include "base/table.h"
#include "symbols/frame_pointers.h"
#include "symbols/symbolizer.h"

enum {
	REMEMBERED_EXITS = 4096
};

struct thread {
	const char *name;
	int32_t pid;
	uint64_t exit_number; // 0 while it runs.
};

struct process {
	struct usp_space *space;
	size_t thread_count;
};

struct usp_machine {
	struct usp_symbolizer *symbolizer;
	struct usp_map threads, processes; // By id.
	int32_t exited[REMEMBERED_EXITS];  // A ring of thread ids, by exit number.
	uint64_t exit_count;
};

struct usp_machine *usp_machine_create(struct usp_symbolizer *symbolizer)
{
	struct usp_machine *machine = calloc(1, sizeof(*machine));
	if (machine)
		machine->symbolizer = symbolizer;
	return machine;
}

static void process_destroy(struct process *process)
{
	if (process)
		usp_space_unref(process->space);
	free(process);
}

void usp_machine_destroy(struct usp_machine *machine)
{
	if (!machine)
		return;
	USP_MAP_FOR_EACH(thread, &machine->threads)
		free(thread.pointer);
	USP_MAP_FOR_EACH(process, &machine->processes)
		process_destroy(process.pointer);
	usp_map_deinit(&machine->threads);
	usp_map_deinit(&machine->processes);
	free(machine);
}

static void *find(const struct usp_map *map, int32_t id)
{
	return usp_map_get_pointer(map, (uint32_t)id);
}

static void *add(struct usp_map *map, int32_t id, size_t size)
{
	USP_AUTO_FREE void *item = calloc(1, size);
	return item && usp_map_set_pointer(map, (uint32_t)id, item) ? USP_MOVE(item) : NULL;
}

static struct process *get_process(struct usp_machine *machine, int32_t pid)
{
	struct process *process = find(&machine->processes, pid);
	return process ? process : add(&machine->processes, pid, sizeof(*process));
}

static void forget_thread(struct usp_machine *machine, int32_t tid, struct thread *thread)
{
	struct process *process = find(&machine->processes, thread->pid);
	if (--process->thread_count == 0 && thread->pid != USP_KERNEL_PID) {
		usp_map_remove(&machine->processes, (uint32_t)thread->pid);
		process_destroy(process);
	}
	usp_map_remove(&machine->threads, (uint32_t)tid);
	free(thread);
}

static struct thread *get_thread(struct usp_machine *machine, int32_t pid, int32_t tid)
{
	struct thread *thread = find(&machine->threads, tid);
	if (thread && thread->pid == pid)
		return thread;
	if (thread)
		forget_thread(machine, tid, thread); // Another process has reused the id.
	struct process *process = get_process(machine, pid);
	thread = process ? add(&machine->threads, tid, sizeof(*thread)) : NULL;
	if (thread) {
		thread->pid = pid;
		process->thread_count++;
	}
	return thread;
}

static void replace_space(struct process *process, struct usp_space *space)
{
	usp_space_ref(space);
	usp_space_unref(process->space);
	process->space = space;
}

bool usp_machine_map(struct usp_machine *machine, int32_t pid, const struct usp_mapping *mapping)
{
	struct process *process = get_process(machine, pid);
	if (!process || !usp_space_map(&process->space, mapping))
		return false;
	return !usp_runtime_keeps_frame_pointers(pid, mapping) || usp_space_set_keeps_frame_pointers(&process->space);
}

bool usp_machine_comm(struct usp_machine *machine, int32_t pid, int32_t tid, const char *comm, bool exec)
{
	const char *name = usp_intern_string(&machine->symbolizer->strings, comm);
	struct thread *thread = name ? get_thread(machine, pid, tid) : NULL;
	if (!thread)
		return false;
	thread->name = name;
	thread->exit_number = 0;
	if (exec && pid != USP_KERNEL_PID)
		replace_space(find(&machine->processes, pid), NULL);
	return true;
}

bool usp_machine_fork(struct usp_machine *machine, int32_t pid, int32_t tid, int32_t parent_pid, int32_t parent_tid,
		      bool copy_space)
{
	const char *name = usp_machine_thread_name(machine, parent_pid, parent_tid);
	struct thread *thread = get_thread(machine, pid, tid);
	if (!thread)
		return false;
	if (name || thread->exit_number)
		thread->name = name;
	thread->exit_number = 0;
	if (copy_space && pid != parent_pid && pid != USP_KERNEL_PID)
		replace_space(find(&machine->processes, pid), usp_machine_space(machine, parent_pid));
	return true;
}

void usp_machine_exit(struct usp_machine *machine, int32_t pid, int32_t tid)
{
	struct thread *thread = find(&machine->threads, tid);
	if (!thread || thread->pid != pid)
		return;
	thread->exit_number = ++machine->exit_count;
	int32_t *slot = &machine->exited[machine->exit_count % REMEMBERED_EXITS];
	struct thread *oldest = machine->exit_count > REMEMBERED_EXITS ? find(&machine->threads, *slot) : NULL;
	if (oldest && oldest->exit_number == machine->exit_count - REMEMBERED_EXITS)
		forget_thread(machine, *slot, oldest);
	*slot = tid;
}

struct usp_space *usp_machine_space(struct usp_machine *machine, int32_t pid)
{
	struct process *process = find(&machine->processes, pid);
	return process ? process->space : NULL;
}

const char *usp_machine_thread_name(struct usp_machine *machine, int32_t pid, int32_t tid)
{
	struct thread *thread = find(&machine->threads, tid);
	if (!thread || !thread->name)
		thread = find(&machine->threads, pid);
	return thread ? thread->name : NULL;
}
