/* The exact interpreter of DWARF call frame information. Safe in a signal handler. */
#pragma once

#include "unwind/cfi.h"
#include "unwind/expression.h"

/** Recovers the caller's registers from the row for `address`, which is the file's own.
 *  Returns why it could not, or USP_END_UNKNOWN. */
enum usp_unwind_end usp_cfi_step(const struct usp_fde *fde, uint64_t address, const struct usp_frame_inputs *inputs,
				 struct usp_registers *caller);

/** Whether a slot that the tables name still holds what was saved there. Compilers leave a register described as saved
 *  after they have popped it; then the register itself has the value. */
static inline bool usp_slot_is_live(const struct usp_arch *arch, const struct usp_memory *memory, uint64_t slot,
				    uint64_t sp)
{
	return slot >= sp || (sp - slot <= arch->red_zone && !memory->is_copy);
}
