/* Call stacks. Part of libunspool-rt. */
#ifndef UNSPOOL_UNWIND_H
#define UNSPOOL_UNWIND_H

#include <unspool/base.h>

#ifdef __cplusplus
extern "C" {
#endif

enum usp_arch_id {
	USP_ARCH_UNKNOWN = 0,
	USP_ARCH_X86_64 = 1,
	USP_ARCH_X86 = 2,
	USP_ARCH_ARM64 = 3,
	USP_ARCH_ARM = 4,
	USP_ARCH_RISCV64 = 5,
};

enum usp_unwind_mode {
	USP_UNWIND_MIX = 0,   // Per frame: the quick table, else the interpreter, else the frame pointer.
	USP_UNWIND_QUT = 1,   // The quick table only.
	USP_UNWIND_DWARF = 2, // The exact interpreter, on the full register set.
	USP_UNWIND_FP = 3,    // Frame records only.
};

/** Why a walk ended. Only USP_END_ROOT means a complete stack. Recordings store these values. */
enum usp_unwind_end {
	USP_END_UNKNOWN = 0, // Not ended yet, or unwound by another tool.
	USP_END_ROOT = 1,
	USP_END_STACK_EXHAUSTED = 2, // The copy of the stack ran out.
	USP_END_NO_INFO = 3,	     // The code has no unwind information.
	USP_END_FILE_MISSING = 4,
	USP_END_BAD_READ = 5,
	USP_END_NO_PROGRESS = 6,
	USP_END_DEPTH_LIMIT = 7,
	USP_END_MISSING_REGISTER = 8,
	USP_END_BAD_ADDRESS = 9, // A return address is not in executable memory.
};

#ifdef __cplusplus
}
#endif
#endif
