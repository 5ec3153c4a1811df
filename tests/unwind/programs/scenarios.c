/* Walks its own stack in each of the situations that break unwinders, in every way, and saves the stack too.
 * Usage: scenarios FOLDER */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "dump.h"
#include "print.h"

#define KEEP __attribute__((noinline, noipa))
#define NO_TAIL_CALL(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

enum {
	PAGE = 4096,
	SPARE_STACK = 256 * 1024,
};

void without_cfi(void (*callee)(void));
void leaf_without_cfi(const void *address);
void debug_frame_only(void (*callee)(void));

static const char *folder, *scenario;
static sigjmp_buf escape;

/** The lowest sp of the walk that lies in a mapping, or its end. */
static uint64_t lowest_sp(const struct usp_snapshot *walk, const struct dumped_mapping *mapping)
{
	uint64_t lowest = mapping->end;
	for (uint32_t i = 0; i < walk->count; i++)
		if (walk->frames[i].sp >= mapping->start && walk->frames[i].sp < lowest)
			lowest = walk->frames[i].sp;
	return lowest;
}

static void dump(const struct usp_registers *registers, const struct usp_snapshot *walk)
{
	char line[1024], permissions[5];
	snprintf(line, sizeof(line), "%s/%s", folder, scenario);
	FILE *out = fopen(line, "w"), *maps = fopen("/proc/self/maps", "r");
	if (!out || !maps)
		abort();
	fwrite(registers, sizeof(*registers), 1, out);
	while (fgets(line, sizeof(line), maps)) {
		struct dumped_mapping mapping = { 0 };
		sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %511[^\n]", &mapping.start, &mapping.end,
		       permissions, &mapping.offset, mapping.path);
		mapping.executable = permissions[2] == 'x' && permissions[1] != 'w';
		if (!mapping.executable)
			mapping.start = lowest_sp(walk, &mapping);
		if (permissions[0] != 'r' || mapping.start == mapping.end)
			continue;
		mapping.data_size = mapping.executable && mapping.path[0] == '/' ? 0 : mapping.end - mapping.start;
		fwrite(&mapping, sizeof(mapping), 1, out);
		for (uint64_t i = 0; i < mapping.data_size; i++)
			putc_unlocked(*(const char *)(uintptr_t)(mapping.start + i), out);
	}
	fclose(maps);
	fclose(out);
}

KEEP static void report(void)
{
	static const struct {
		const char *name;
		enum usp_unwind_mode mode;
		enum usp_unwind_cache cache;
	} walkers[] = {
		{ "cold", USP_UNWIND_MIX, USP_CACHE_GLOBAL },	    { "warm", USP_UNWIND_MIX, USP_CACHE_GLOBAL },
		{ "thread", USP_UNWIND_MIX, USP_CACHE_PER_THREAD }, { "uncached", USP_UNWIND_MIX, USP_CACHE_NONE },
		{ "qut", USP_UNWIND_QUT, USP_CACHE_GLOBAL },	    { "dwarf", USP_UNWIND_DWARF, USP_CACHE_GLOBAL },
		{ "fp", USP_UNWIND_FP, USP_CACHE_GLOBAL },
	};
	static struct usp_snapshot walk;
	for (size_t i = 0; i < sizeof(walkers) / sizeof(*walkers); i++) {
		struct usp_walk_options options = { sizeof(options), walkers[i].mode, walkers[i].cache };
		usp_snapshot_take(&options, &walk);
		print_walk(scenario, walkers[i].name, &walk);
	}

	struct usp_unwind_cursor cursor;
	usp_unwind_cursor_init(&cursor, NULL);
	for (walk.count = 0;
	     walk.count < USP_SNAPSHOT_FRAMES && usp_unwind_cursor_step(&cursor, &walk.frames[walk.count]);)
		walk.count++;
	walk.end = usp_unwind_cursor_end(&cursor);
	print_walk(scenario, "cursor", &walk);

	void *pcs[USP_SNAPSHOT_FRAMES];
	walk.count = usp_backtrace(pcs, USP_SNAPSHOT_FRAMES);
	for (uint32_t i = 0; i < walk.count; i++)
		walk.frames[i].pc = (uintptr_t)pcs[i];
	print_walk(scenario, "backtrace", &walk);

	struct usp_registers registers;
	usp_registers_capture(&registers);
	dump(&registers, &walk);
	NO_TAIL_CALL(0);
}

static void handle(int signal, void *handler, int flags)
{
	struct sigaction action = { .sa_flags = flags | SA_NODEFER, .sa_sigaction = handler };
	sigaction(signal, &action, NULL);
}

static void *spare_stack(void)
{
	return mmap(NULL, SPARE_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

KEEP static void plain(void)
{
	report();
	NO_TAIL_CALL(0);
}

KEEP static void inner_handler(void)
{
	report();
	NO_TAIL_CALL(0);
}

KEEP static void outer_handler(void)
{
	raise(SIGUSR2);
	NO_TAIL_CALL(0);
}

/** With and without SA_SIGINFO, since the 32-bit kernels have a kind of frame for each. */
KEEP static void nested_signals(void)
{
	handle(SIGUSR1, outer_handler, SA_SIGINFO);
	handle(SIGUSR2, inner_handler, 0);
	raise(SIGUSR1);
	NO_TAIL_CALL(0);
}

KEEP static void alternate_stack(void)
{
	sigaltstack(&(stack_t){ .ss_sp = spare_stack(), .ss_size = SPARE_STACK }, NULL);
	handle(SIGUSR1, inner_handler, SA_SIGINFO | SA_ONSTACK);
	raise(SIGUSR1);
	NO_TAIL_CALL(0);
}

/* Alone in its page, so that it can be made to fault on its first instruction. */
KEEP __attribute__((section(".text.alone"), aligned(PAGE))) static void untouched(void)
{
	char pad[100];
	NO_TAIL_CALL(pad);
	report();
	NO_TAIL_CALL(pad);
}
__asm__(".pushsection .text.alone, 1\n.balign 4096\n.popsection");

static void protect_untouched(int protection)
{
	mprotect((void *)((uintptr_t)untouched & -(uintptr_t)PAGE), PAGE, protection);
}

KEEP static void fault_handler(void)
{
	protect_untouched(PROT_READ | PROT_EXEC);
	report();
	siglongjmp(escape, 1);
}

KEEP static void bad_pointer(void)
{
	void (*volatile nowhere)(void) = (void (*)(void))0x40;
	nowhere();
	NO_TAIL_CALL(0);
}

KEEP static void first_instruction(void)
{
	protect_untouched(PROT_NONE);
	untouched();
	NO_TAIL_CALL(0);
}

KEEP static void with_alloca(void)
{
	char *bytes = alloca(strlen(scenario) * 100);
	plain();
	NO_TAIL_CALL(bytes);
}

KEEP static void realigned(void)
{
	_Alignas(256) char aligned[256];
	char *bytes = alloca(strlen(scenario));
	NO_TAIL_CALL(bytes);
	plain();
	NO_TAIL_CALL(aligned);
}

KEEP static void huge_frame(void)
{
	char pad[400000];
	NO_TAIL_CALL(pad);
	plain();
	NO_TAIL_CALL(pad);
}

KEEP __attribute__((noreturn)) static void never_returns(void)
{
	report();
	siglongjmp(escape, 1);
}

KEEP static void noreturn_call(void)
{
	never_returns();
}

KEEP static void assembly(void)
{
	without_cfi(plain);
	NO_TAIL_CALL(0);
}

KEEP static void assembly_leaf(void)
{
	leaf_without_cfi(NULL);
	NO_TAIL_CALL(0);
}

KEEP static void debug_frame(void)
{
	debug_frame_only(plain);
	NO_TAIL_CALL(0);
}

KEEP static void *thread_main(void *argument)
{
	report();
	return argument;
}

static void thread(void)
{
	pthread_t other;
	if (pthread_create(&other, NULL, thread_main, NULL) == 0)
		pthread_join(other, NULL);
}

#ifdef __GLIBC__
static void fiber(void)
{
	static ucontext_t here, there;
	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = spare_stack(), .ss_size = SPARE_STACK };
	there.uc_link = &here;
	makecontext(&there, plain, 0);
	swapcontext(&here, &there);
}
#endif

KEEP static void run(const char *name, void (*function)(void))
{
	scenario = name;
	if (!sigsetjmp(escape, 1))
		function();
	NO_TAIL_CALL(0);
}
#define RUN(function) run(#function, function)

int main(int argc, char **argv)
{
	folder = argv[argc - 1];
	handle(SIGSEGV, fault_handler, SA_SIGINFO);
	RUN(plain);
	RUN(nested_signals);
	RUN(alternate_stack);
	RUN(bad_pointer);
	RUN(first_instruction);
	RUN(with_alloca);
	RUN(realigned);
	RUN(huge_frame);
	RUN(noreturn_call);
	RUN(assembly);
	RUN(assembly_leaf);
	RUN(debug_frame);
	RUN(thread);
#ifdef __GLIBC__
	RUN(fiber);
#endif
	return 0;
}
