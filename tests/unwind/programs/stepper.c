/* Runs workload() one instruction at a time, under the x86 trap flag, and walks at each. The stack must equal a shadow
 * stack of the calls that were made. Prints how many instructions were checked. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include <unspool/unwind.h>

enum {
	TRAP_FLAG = 0x100,
	LONGEST_INSTRUCTION = 15,
};

int workload(int seed);

static struct {
	uintptr_t slot, return_address;
} shadow[USP_SNAPSHOT_FRAMES];
static uint32_t depth, outer_frames;
static uintptr_t last_pc, last_sp;
static long checked, wrong;

static void follow_calls(uintptr_t pc, uintptr_t sp)
{
	while (depth && sp > shadow[depth - 1].slot)
		depth--;
	uintptr_t top = *(const uintptr_t *)sp;
	// A call to the very next instruction only fetches the pc.
	if (sp == last_sp - sizeof(sp) && top - last_pc - 1 < LONGEST_INSTRUCTION && top != pc) {
		shadow[depth].slot = sp;
		shadow[depth++].return_address = top;
	}
	last_pc = pc;
	last_sp = sp;
}

static void check(const struct usp_registers *registers, enum usp_unwind_mode mode)
{
	struct usp_walk_options options = { .size = sizeof(options), .mode = mode, .registers = registers };
	struct usp_snapshot walk;
	usp_snapshot_take(&options, &walk);
	if (mode == USP_UNWIND_DWARF && walk.end == USP_END_NO_INFO && walk.count == 1)
		return; // Parts of the C library lack tables, which leaves them to the other mode.
	bool right = walk.end == USP_END_ROOT && walk.count == depth + outer_frames;
	for (uint32_t i = 0; right && i < depth; i++)
		right = walk.frames[1 + i].pc == shadow[depth - 1 - i].return_address;
	if (!right && wrong++ < 5)
		fprintf(stderr, "mode %d at %" PRIxPTR ": %u frames, not %u; %s\n", mode, last_pc, walk.count,
			depth + outer_frames, usp_unwind_end_text(walk.end));
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	struct usp_registers registers;
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
	usp_registers_from_context(context, &registers);
	bool was_inside = depth > 0;
	follow_calls(usp_registers_pc(&registers), usp_registers_sp(&registers));
	*flags = was_inside && !depth ? *flags & ~TRAP_FLAG : *flags | TRAP_FLAG;
	if (depth) {
		check(&registers, USP_UNWIND_MIX);
		check(&registers, USP_UNWIND_DWARF);
		checked++;
	}
}

int main(void)
{
	void *pcs[USP_SNAPSHOT_FRAMES];
	outer_frames = usp_backtrace(pcs, USP_SNAPSHOT_FRAMES);
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO }, NULL);
	__asm__ volatile("int3" ::: "memory");
	workload(1);
	printf("%ld\n", checked);
	return wrong != 0;
}
