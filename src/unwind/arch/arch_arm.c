/* The registers, frame records and idioms of 32-bit ARM. */
#include "unwind/arch/arch_table.h"

// clang-format off
enum { R7 = 7, R11 = 11, SP = 13, LR, PC };
// clang-format on

static const uint8_t order[] = { 0, 1, 2, 3, 4, 5, 6, R7, 8, 9, 10, R11, 12, SP, LR, PC, SKIP, SKIP };

/* Each comes in up to three encodings: ARM, Thumb and Thumb-2. */
static const struct usp_idiom idioms[] = {
	{ "|7770a0e3 ??00?0ef", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(32) }, // sigreturn
	{ "7770a0e3 |??00?0ef", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(32) },
	{ "|7727 00df", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(32) },
	{ "7727 |00df", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(32) },
	{ "|4ff07707 00df", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(32) },
	{ "4ff07707 |00df", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(32) },
	{ "|ad70a0e3 ??00?0ef", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(160) }, // rt_sigreturn
	{ "ad70a0e3 |??00?0ef", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(160) },
	{ "|ad27 00df", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(160) },
	{ "ad27 |00df", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(160) },
	{ "|4ff0ad07 00df", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(160) },
	{ "4ff0ad07 |00df", USP_IDIOM_TRAMPOLINE, SIGNAL_AT(160) },
	{ "|0170a0e3 000000ef", USP_IDIOM_RETURNED_TO, ROOT }, // clone ends the thread.
	{ "|0127 00df", USP_IDIOM_RETURNED_TO, ROOT },
	{ "|4ff00107 00df", USP_IDIOM_RETURNED_TO, ROOT },
	{ "|0400b0e1 ??????1a", USP_IDIOM_RETURNED_TO, PLANTED_ROOT }, // Where glibc's makecontext returns to.

	{ "|??4?2de9", USP_IDIOM_INTERRUPTED, IN_LINK_REGISTER }, // push {..., lr}
	{ "|04e02de5", USP_IDIOM_INTERRUPTED, IN_LINK_REGISTER },
	{ "|??b5", USP_IDIOM_INTERRUPTED, IN_LINK_REGISTER },
	{ "|2de9??4?", USP_IDIOM_INTERRUPTED, IN_LINK_REGISTER },
	{ "|1eff2fe1", USP_IDIOM_INTERRUPTED, IN_LINK_REGISTER }, // bx lr
	{ "|7047", USP_IDIOM_INTERRUPTED, IN_LINK_REGISTER },
	{ 0 },
};

static const char *const calls[] = {
	"???????b|", "??????fa|", "3?ff2f?1|", "??f???f?|", "??f???e?|",
	"??f???d?|", "??f???c?|", "?847|",     "?047|",	    NULL,
};

const struct usp_arch usp_arch_arm = {
	.name = "arm",
	.id = USP_ARCH_ARM,
	.elf_machine = EM_ARM,
	.word_size = 4,
	.pc = PC,
	.sp = SP,
	.fp = R11,
	.link = LR,
	.thumb_fp = R7,
	.preserved = BITS(4, R11),
	.code_mask = BITS(1, 31),
	.data_mask = UINT32_MAX,
	.perf_mask = BITS(0, PC),
	.perf = LAYOUT(order),
	.ptrace = LAYOUT(order),
	.signal = LAYOUT(order),
	.ucontext_offset = 32,
	// Clang's Thumb code, GCC's ARM code, and Clang's ARM code.
	.records = { { R7, 0, 4, 8 }, { R11, -4, 0, 4 }, { R11, 0, 4, 8 } },
	.idioms = idioms,
	.calls = calls,
};
