/* DWARF expressions, as call frame information uses them. Safe in a signal handler. */
#pragma once

#include "base/cursor.h"
#include "unwind/memory.h"

enum {
	DW_OP_addr = 0x03,
	DW_OP_deref = 0x06,
	DW_OP_const1u = 0x08,
	DW_OP_const1s,
	DW_OP_const2u,
	DW_OP_const2s,
	DW_OP_const4u,
	DW_OP_const4s,
	DW_OP_const8u,
	DW_OP_const8s,
	DW_OP_constu,
	DW_OP_consts,
	DW_OP_dup,
	DW_OP_drop,
	DW_OP_over,
	DW_OP_pick,
	DW_OP_swap,
	DW_OP_rot,
	DW_OP_abs = 0x19,
	DW_OP_and,
	DW_OP_div,
	DW_OP_minus,
	DW_OP_mod,
	DW_OP_mul,
	DW_OP_neg,
	DW_OP_not,
	DW_OP_or,
	DW_OP_plus,
	DW_OP_plus_uconst,
	DW_OP_shl,
	DW_OP_shr,
	DW_OP_shra,
	DW_OP_xor,
	DW_OP_bra,
	DW_OP_eq,
	DW_OP_ge,
	DW_OP_gt,
	DW_OP_le,
	DW_OP_lt,
	DW_OP_ne,
	DW_OP_skip,
	DW_OP_lit0,
	DW_OP_reg0 = 0x50,
	DW_OP_breg0 = 0x70,
	DW_OP_regx = 0x90,
	DW_OP_bregx = 0x92,
	DW_OP_deref_size = 0x94,
	DW_OP_nop = 0x96,
};

/** What the interpreters work on. */
struct usp_frame_inputs {
	const struct usp_arch *arch;
	const struct usp_registers *registers;
	struct usp_memory *memory;
	uint64_t bias;
};

/** `cfa`, unless NULL, is pushed first. Returns why there is no value, or USP_END_UNKNOWN. */
enum usp_unwind_end usp_expression_evaluate(struct usp_cursor code, const struct usp_frame_inputs *inputs,
					    const uint64_t *cfa, uint64_t *out);
