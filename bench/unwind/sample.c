/* Copies stacks of a command by ptrace, then walks them all by the quick table and by the interpreter, for
 * bench_unwind.py. Usage: sample COUNT COMMAND...
 * Prints: samples, stacks that differ, and nanoseconds a frame: of the quick table while it is being compiled, of the
 * quick table afterwards, and of the interpreter. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <unspool/unwind.h>

enum {
	CAPACITY = 4096
};

struct sample {
	struct usp_registers registers;
	struct usp_walk_options options;
};

struct stack {
	struct usp_frame frames[CAPACITY];
	size_t count;
	enum usp_unwind_end end;
};

static void walk(struct sample *sample, enum usp_unwind_mode mode, struct stack *out)
{
	sample->options.mode = mode;
	out->count = usp_walk(&sample->options, out->frames, CAPACITY, &out->end);
}

static double time_walks(struct sample *samples, size_t count, enum usp_unwind_mode mode)
{
	static struct stack stack;
	struct timespec start, end;
	double frames = 0;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	for (size_t i = 0; i < count; i++) {
		walk(&samples[i], mode, &stack);
		frames += (double)stack.count;
	}
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / frames;
}

static bool modes_differ(struct sample *sample)
{
	static struct stack quick, exact;
	walk(sample, USP_UNWIND_MIX, &quick);
	walk(sample, USP_UNWIND_DWARF, &exact);
	// Where no table describes the code, the interpreter stops and the default mode goes on by a guess.
	bool same = exact.end == USP_END_NO_INFO ? quick.count >= exact.count
						 : quick.count == exact.count && quick.end == exact.end;
	for (size_t i = 0; same && i < exact.count; i++)
		same = quick.frames[i].pc == exact.frames[i].pc && quick.frames[i].sp == exact.frames[i].sp;
	return !same;
}

static bool take_sample(struct usp_target *target, pid_t child, struct sample *out)
{
	out->options.size = sizeof(out->options);
	if (usp_target_copy_thread(target, child, &out->options, NULL) != USP_OK)
		return false;
	void *stack = malloc(out->options.stack_size);
	if (!stack)
		return false;
	out->options.stack = memcpy(stack, out->options.stack, out->options.stack_size);
	out->registers = *out->options.registers;
	out->options.registers = &out->registers;
	return true;
}

int main(int argc, char **argv, char **environment)
{
	struct usp_target *target = NULL;
	size_t wanted = argc > 2 ? strtoul(argv[1], NULL, 10) : 0, count = 0, different = 0;
	struct sample *samples = calloc(wanted + 1, sizeof(*samples));
	pid_t child;
	if (!wanted || !samples || posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, environment) != 0)
		return 2;
	usleep(200000); // Until its libraries are loaded.
	if (usp_target_open_process(child, &target, NULL) == USP_OK)
		for (; count < wanted && take_sample(target, child, &samples[count]); count++)
			usleep(500);

	kill(child, SIGSTOP); // Its files are opened on first use, by way of the process.
	double compiling = time_walks(samples, count, USP_UNWIND_MIX);
	for (size_t i = 0; i < count; i++)
		different += modes_differ(&samples[i]);
	double exact = time_walks(samples, count, USP_UNWIND_DWARF), quick = time_walks(samples, count, USP_UNWIND_MIX);
	printf("%zu %zu %f %f %f\n", count, different, compiling, quick, exact);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return count < wanted;
}
