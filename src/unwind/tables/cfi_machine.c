#include "unwind/tables/cfi_machine.h"

enum {
	MAX_REMEMBERED = 128,
	DW_CFA_advance_loc = 0x40,
	DW_CFA_offset = 0x80,
	DW_CFA_restore = 0xc0,
};

enum action {
	INVALID,
	NOTHING,
	ADVANCE,
	SET_LOCATION,
	SET_REGISTER,
	RESTORE_REGISTER,
	REMEMBER,
	RESTORE,
	SET_CFA,
	SET_CFA_REGISTER,
	SET_CFA_OFFSET,
	SET_CFA_EXPRESSION,
};

enum operand {
	NONE,
	U8,
	U16,
	U32,
	ULEB,
	FACTORED,
	FACTORED_SIGNED,
	FACTORED_NEGATED,
	POINTER,
	BLOCK,
};

struct form {
	uint8_t action, has_register, operand, location;
};

static const struct form forms[0x40] = {
	[0x00] = { NOTHING, false, NONE, 0 },				     // nop
	[0x01] = { SET_LOCATION, false, POINTER, 0 },			     // set_loc
	[0x02] = { ADVANCE, false, U8, 0 },				     // advance_loc1
	[0x03] = { ADVANCE, false, U16, 0 },				     // advance_loc2
	[0x04] = { ADVANCE, false, U32, 0 },				     // advance_loc4
	[0x05] = { SET_REGISTER, true, FACTORED, USP_CFI_AT_OFFSET },	     // offset_extended
	[0x06] = { RESTORE_REGISTER, true, NONE, 0 },			     // restore_extended
	[0x07] = { SET_REGISTER, true, NONE, USP_CFI_UNDEFINED },	     // undefined
	[0x08] = { SET_REGISTER, true, NONE, USP_CFI_SAME },		     // same_value
	[0x09] = { SET_REGISTER, true, ULEB, USP_CFI_IN_REGISTER },	     // register
	[0x0a] = { REMEMBER, false, NONE, 0 },				     // remember_state
	[0x0b] = { RESTORE, false, NONE, 0 },				     // restore_state
	[0x0c] = { SET_CFA, true, ULEB, 0 },				     // def_cfa
	[0x0d] = { SET_CFA_REGISTER, true, NONE, 0 },			     // def_cfa_register
	[0x0e] = { SET_CFA_OFFSET, false, ULEB, 0 },			     // def_cfa_offset
	[0x0f] = { SET_CFA_EXPRESSION, false, BLOCK, 0 },		     // def_cfa_expression
	[0x10] = { SET_REGISTER, true, BLOCK, USP_CFI_AT_EXPRESSION },	     // expression
	[0x11] = { SET_REGISTER, true, FACTORED_SIGNED, USP_CFI_AT_OFFSET }, // offset_extended_sf
	[0x12] = { SET_CFA, true, FACTORED_SIGNED, 0 },			     // def_cfa_sf
	[0x13] = { SET_CFA_OFFSET, false, FACTORED_SIGNED, 0 },		     // def_cfa_offset_sf
	[0x14] = { SET_REGISTER, true, FACTORED, USP_CFI_IS_OFFSET },	     // val_offset
	[0x15] = { SET_REGISTER, true, FACTORED_SIGNED, USP_CFI_IS_OFFSET }, // val_offset_sf
	[0x16] = { SET_REGISTER, true, BLOCK, USP_CFI_IS_EXPRESSION },	     // val_expression
	// Every return address is stripped of its signature, so whether one is signed does not matter.
	[0x2b] = { NOTHING, true, FACTORED_SIGNED, 0 },			      // AARCH64_set_ra_state
	[0x2c] = { NOTHING, false, NONE, 0 },				      // AARCH64_negate_ra_state_with_pc
	[0x2d] = { NOTHING, false, NONE, 0 },				      // AARCH64_negate_ra_state
	[0x2e] = { NOTHING, false, ULEB, 0 },				      // GNU_args_size
	[0x2f] = { SET_REGISTER, true, FACTORED_NEGATED, USP_CFI_AT_OFFSET }, // GNU_negative_offset_extended
};

struct instruction {
	uint8_t action, location;
	uint64_t number; // A register's.
	uint64_t value;
};

static uint64_t read_operand(struct usp_cursor *cur, enum operand operand, const struct usp_fde *fde)
{
	switch (operand) {
	case U8:
		return usp_cursor_u8(cur);
	case U16:
		return usp_cursor_u16(cur);
	case U32:
		return usp_cursor_u32(cur);
	case ULEB:
		return usp_cursor_uleb(cur);
	case FACTORED:
		return usp_cursor_uleb(cur) * fde->data_alignment;
	case FACTORED_SIGNED:
		return usp_cursor_leb(cur, true) * fde->data_alignment;
	case FACTORED_NEGATED:
		return -usp_cursor_uleb(cur) * fde->data_alignment;
	case POINTER:
		return usp_cfi_read_pointer(cur, fde->pointer_encoding, fde->cfi->frames.address, fde->cfi->arch);
	case BLOCK: {
		size_t offset = cur->pos;
		usp_cursor_bytes(cur, usp_cursor_uleb(cur));
		return offset;
	}
	default:
		return 0;
	}
}

static struct instruction decode(struct usp_cursor *cur, const struct usp_fde *fde)
{
	// The top two bits of three common instructions leave room for an operand.
	uint8_t code = usp_cursor_u8(cur), low = code % USP_COUNT(forms);
	if (code - low == DW_CFA_advance_loc)
		return (struct instruction){ .action = ADVANCE, .value = low };
	if (code - low == DW_CFA_offset)
		return (struct instruction){ SET_REGISTER, USP_CFI_AT_OFFSET, low, read_operand(cur, FACTORED, fde) };
	if (code - low == DW_CFA_restore)
		return (struct instruction){ .action = RESTORE_REGISTER, .number = low };
	struct form form = forms[code];
	uint64_t number = form.has_register ? usp_cursor_uleb(cur) : 0;
	return (struct instruction){ form.action, form.location, number, read_operand(cur, form.operand, fde) };
}

static uint64_t location_after(const struct instruction *instruction, uint64_t location, const struct usp_fde *fde)
{
	if (instruction->action == SET_LOCATION)
		return instruction->value;
	return instruction->action == ADVANCE ? location + instruction->value * fde->code_alignment : location;
}

/** Just after a remember_state: if its restore_state comes by `address`, nothing between them matters, so skips it. */
static bool skip_remembered(struct usp_cfi_machine *machine, uint64_t address)
{
	struct usp_cursor cur = machine->program;
	uint64_t location = machine->row_end;
	for (unsigned depth = 1; location <= address && usp_cursor_left(&cur);) {
		struct instruction instruction = decode(&cur, machine->fde);
		location = location_after(&instruction, location, machine->fde);
		depth += (instruction.action == REMEMBER) - (instruction.action == RESTORE);
		if (depth == 0) {
			machine->program = cur;
			machine->row_end = location;
			return true;
		}
	}
	return false;
}

static void change_row(struct usp_cfi_machine *machine, const struct instruction *instruction)
{
	struct usp_cfi_row *row = &machine->row;
	uint64_t number = instruction->number;
	enum action action = instruction->action;
	if (action == SET_REGISTER && number < USP_REGISTER_COUNT) {
		bool fits = (int32_t)instruction->value == (int64_t)instruction->value;
		row->locations[number] = fits ? instruction->location : USP_CFI_UNDEFINED;
		row->values[number] = (int32_t)instruction->value;
	} else if (action == RESTORE_REGISTER && number < USP_REGISTER_COUNT) {
		row->locations[number] = machine->initial.locations[number];
		row->values[number] = machine->initial.values[number];
	} else if (action == SET_CFA_EXPRESSION) {
		row->cfa_expression = instruction->value;
	}
	if (action == SET_CFA || action == SET_CFA_REGISTER) {
		row->cfa_register = USP_MIN(number, (uint64_t)USP_NO_REGISTER);
		row->cfa_expression = 0;
	}
	if (action == SET_CFA || action == SET_CFA_OFFSET)
		row->cfa_offset = (int64_t)instruction->value;
}

enum outcome {
	DONE,
	MALFORMED,
	MUST_RESTART,
};

/** Only the outermost remembered row is kept, to spare a signal handler's stack. An inner pair is skipped, or else not
 *  restored by `address`: so a run from the start never needs an inner row, and a resumed run starts over if it does.
 */
static enum outcome run(struct usp_cfi_machine *machine, uint64_t address)
{
	while (machine->row_end <= address && usp_cursor_left(&machine->program)) {
		struct instruction instruction = decode(&machine->program, machine->fde);
		switch (instruction.action) {
		case INVALID:
			return MALFORMED;
		case ADVANCE:
		case SET_LOCATION:
			machine->row_end = location_after(&instruction, machine->row_end, machine->fde);
			break;
		case REMEMBER:
			if (machine->depth == 0)
				machine->remembered = machine->row;
			else if (skip_remembered(machine, address))
				break;
			if (++machine->depth > MAX_REMEMBERED)
				return MALFORMED;
			break;
		case RESTORE:
			if (machine->depth != 1)
				return machine->depth ? MUST_RESTART : MALFORMED;
			machine->row = machine->remembered;
			machine->depth = 0;
			break;
		default:
			change_row(machine, &instruction);
		}
	}
	if (machine->row_end <= address || machine->row_end > machine->fde->end)
		machine->row_end = machine->fde->end;
	return machine->program.failed ? MALFORMED : DONE;
}

static enum outcome run_part(struct usp_cfi_machine *machine, uint32_t start, uint32_t end, uint64_t address)
{
	machine->program = usp_cursor_over(machine->fde->cfi->frames.data, end, false);
	usp_cursor_seek(&machine->program, start);
	machine->row_end = machine->fde->start;
	machine->depth = 0;
	return run(machine, address);
}

bool usp_cfi_machine_start(struct usp_cfi_machine *machine, const struct usp_fde *fde, uint64_t address)
{
	machine->fde = fde;
	machine->row = machine->initial = (struct usp_cfi_row){ .cfa_register = USP_NO_REGISTER };
	if (run_part(machine, fde->initial_start, fde->initial_end, UINT64_MAX) != DONE)
		return false;
	machine->initial = machine->row;
	return run_part(machine, fde->program_start, fde->program_end, address) == DONE;
}

bool usp_cfi_machine_advance(struct usp_cfi_machine *machine, uint64_t address)
{
	enum outcome outcome = run(machine, address);
	return outcome == MUST_RESTART ? usp_cfi_machine_start(machine, machine->fde, address) : outcome == DONE;
}
