/* Runs an FDE's instructions, to get the row that says where each register of the caller is.
 * Safe in a signal handler. */
#pragma once

#include "unwind/tables/cfi.h"

enum usp_cfi_location {
	USP_CFI_SAME,
	USP_CFI_UNDEFINED,
	USP_CFI_AT_OFFSET, // From the CFA.
	USP_CFI_IS_OFFSET,
	USP_CFI_IN_REGISTER,
	USP_CFI_AT_EXPRESSION, // The value is an offset for usp_cfi_expression.
	USP_CFI_IS_EXPRESSION,
};

struct usp_cfi_row {
	int64_t cfa_offset;
	uint32_t cfa_expression; // If not 0, it replaces the register and the offset.
	int32_t values[USP_REGISTER_COUNT];
	uint8_t locations[USP_REGISTER_COUNT];
	uint8_t cfa_register;
};

struct usp_cfi_machine {
	const struct usp_fde *fde;
	struct usp_cfi_row row;
	uint64_t row_end; // The row holds from the address asked for up to here.

	struct usp_cursor program;
	struct usp_cfi_row initial, remembered;
	unsigned depth; // Of DW_CFA_remember_state.
};

/** Each is false if the instructions are malformed. `fde` must outlast the machine. */
bool usp_cfi_machine_start(struct usp_cfi_machine *machine, const struct usp_fde *fde, uint64_t address);
/** Goes on to a later address. */
bool usp_cfi_machine_advance(struct usp_cfi_machine *machine, uint64_t address);

/** The bytes of an expression that a row refers to. */
static inline struct usp_cursor usp_cfi_expression(const struct usp_fde *fde, uint32_t offset)
{
	struct usp_cursor cur = usp_span_cursor(fde->cfi->frames);
	usp_cursor_seek(&cur, offset);
	return usp_cursor_slice(&cur, usp_cursor_uleb(&cur));
}
