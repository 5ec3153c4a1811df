#include "unwind/tables/cfi_step.h"

#include "unwind/arch/registers.h"
#include "unwind/tables/cfi_machine.h"

static enum usp_unwind_end read_register(const struct usp_frame_inputs *inputs, uint64_t number, uint64_t *out)
{
	*out = usp_registers_get(inputs->registers, number);
	return usp_registers_has(inputs->registers, number) ? USP_END_UNKNOWN : USP_END_MISSING_REGISTER;
}

static enum usp_unwind_end find_cfa(const struct usp_cfi_machine *machine, const struct usp_frame_inputs *inputs,
				    uint64_t *cfa)
{
	const struct usp_cfi_row *row = &machine->row;
	if (row->cfa_expression)
		return usp_expression_evaluate(usp_cfi_expression(machine->fde, row->cfa_expression), inputs, NULL,
					       cfa);
	USP_STEP(read_register(inputs, row->cfa_register, cfa));
	*cfa += row->cfa_offset;
	return USP_END_UNKNOWN;
}

static enum usp_unwind_end recover(const struct usp_cfi_machine *machine, const struct usp_frame_inputs *inputs,
				   unsigned number, uint64_t cfa, uint64_t *out)
{
	const struct usp_arch *arch = inputs->arch;
	enum usp_cfi_location location = machine->row.locations[number];
	int32_t value = machine->row.values[number];
	if (location == USP_CFI_UNDEFINED)
		return USP_END_MISSING_REGISTER;
	if (location == USP_CFI_SAME || location == USP_CFI_IN_REGISTER)
		return read_register(inputs, location == USP_CFI_SAME ? number : (uint64_t)value, out);

	*out = cfa + value;
	if (location == USP_CFI_AT_EXPRESSION || location == USP_CFI_IS_EXPRESSION)
		USP_STEP(usp_expression_evaluate(usp_cfi_expression(machine->fde, value), inputs, &cfa, out));
	if (location == USP_CFI_IS_OFFSET || location == USP_CFI_IS_EXPRESSION)
		return USP_END_UNKNOWN;

	// With a CFA below sp, the frame is not on this stack at all, but in a jmp_buf or the like.
	uint64_t slot = *out & arch->data_mask, sp = inputs->registers->values[arch->sp] & arch->data_mask;
	if (location == USP_CFI_AT_OFFSET && number != arch->pc && cfa >= sp &&
	    !usp_slot_is_live(arch, inputs->memory, slot, sp))
		return read_register(inputs, number, out);
	return usp_memory_read(inputs->memory, slot, arch->word_size, out);
}

/** To the end of a realigned function's epilogue, GCC says that registers are saved around the frame pointer. Once that
 *  points outside the frame, it is the caller's again, and so are they. */
static void forget_stale_slots(struct usp_cfi_machine *machine, const struct usp_frame_inputs *inputs, uint64_t cfa)
{
	const struct usp_arch *arch = inputs->arch;
	struct usp_cfi_row *row = &machine->row;
	uint64_t fp = usp_registers_get(inputs->registers, arch->fp);
	if (row->locations[arch->fp] != USP_CFI_AT_EXPRESSION || row->cfa_expression || machine->fde->is_signal ||
	    (fp >= inputs->registers->values[arch->sp] && fp < cfa))
		return;
	for (unsigned number = 0; number < arch->pc; number++) {
		if (row->locations[number] != USP_CFI_AT_EXPRESSION)
			continue;
		struct usp_cursor code = usp_cfi_expression(machine->fde, row->values[number]);
		if (usp_cursor_u8(&code) == DW_OP_breg0 + arch->fp)
			row->locations[number] = USP_CFI_SAME;
	}
}

enum usp_unwind_end usp_cfi_step(const struct usp_fde *fde, uint64_t address, const struct usp_frame_inputs *inputs,
				 struct usp_registers *caller)
{
	const struct usp_arch *arch = inputs->arch;
	struct usp_cfi_machine machine;
	if (!usp_cfi_machine_start(&machine, fde, address))
		return USP_END_NO_INFO;
	if (machine.row.locations[fde->ra_column] == USP_CFI_UNDEFINED)
		return USP_END_ROOT;
	uint64_t cfa, return_address;
	USP_STEP(find_cfa(&machine, inputs, &cfa));
	cfa &= arch->data_mask;
	forget_stale_slots(&machine, inputs, cfa);
	USP_STEP(recover(&machine, inputs, fde->ra_column, cfa, &return_address));

	// Assembly may keep its CFA in any register across a call to code of its own, so all are carried over.
	*caller = (struct usp_registers){ .arch = arch->id };
	for (unsigned number = 0; number < arch->pc; number++) {
		uint64_t value;
		if (number != fde->ra_column && recover(&machine, inputs, number, cfa, &value) == USP_END_UNKNOWN)
			usp_registers_put(caller, number, usp_arch_wrap(arch, value));
	}
	if (machine.row.locations[arch->sp] == USP_CFI_SAME || !usp_registers_has(caller, arch->sp))
		usp_registers_put(caller, arch->sp, cfa);
	usp_registers_put(caller, arch->pc, return_address);
	return USP_END_UNKNOWN;
}
