/* The exact interpreter of DWARF call frame information. Safe in a signal handler. */
#pragma once

#include "unwind/tables/cfi.h"
#include "unwind/tables/expression.h"

/** Recovers the caller's registers from the row for `address`, which is the file's own.
 *  Returns why it could not, or USP_END_UNKNOWN. */
enum usp_unwind_end usp_cfi_step(const struct usp_fde *fde, uint64_t address, const struct usp_frame_inputs *inputs,
				 struct usp_registers *caller);
