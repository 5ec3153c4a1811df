#include "unwind/tables/rule.h"

#include "unwind/tables/cfi_machine.h"
#include "unwind/tables/expression.h"

#define INTERPRET usp_rule_of_kind(USP_RULE_INTERPRET)

enum {
	PLT_TAIL_SIZE = 7 // The operations of a PLT's expression that follow its two registers.
};

static bool offset_fits(int64_t offset)
{
	return offset >= 0 && offset <= USP_RULE_MAX_OFFSET && offset % USP_RULE_UNIT == 0;
}

static bool slot_fits(const struct usp_arch *arch, int64_t slot, int64_t lowest)
{
	return slot == 0 || (slot >= lowest && slot <= -arch->word_size);
}

struct usp_rule usp_rule_make(const struct usp_arch *arch, unsigned base, int64_t offset, int64_t ra_offset,
			      int64_t fp_offset, int64_t thumb_fp_offset)
{
	if (!offset_fits(offset) || !slot_fits(arch, ra_offset, INT16_MIN) || !slot_fits(arch, fp_offset, INT16_MIN) ||
	    !slot_fits(arch, thumb_fp_offset, INT8_MIN) || base == USP_NO_REGISTER)
		return INTERPRET;
	struct usp_rule rule = { USP_RULE_INTERPRET, thumb_fp_offset, ra_offset, fp_offset, offset / USP_RULE_UNIT };
	int64_t lowest = USP_MIN(ra_offset, USP_MIN(fp_offset, thumb_fp_offset));
	if (base == arch->sp)
		rule.kind = ra_offset && offset + lowest >= 0 ? USP_RULE_SP : USP_RULE_SP_EDGE;
	else if (base == arch->fp)
		rule.kind = ra_offset ? USP_RULE_FP : USP_RULE_FP_EDGE;
	else if (base == arch->thumb_fp)
		rule.kind = USP_RULE_THUMB_FP;
	else
		return INTERPRET;
	return rule;
}

/** A register's slot as a rule holds it, or a value that fits no rule. */
static int64_t slot_of(const struct usp_cfi_row *row, unsigned number)
{
	if (number == USP_NO_REGISTER || row->locations[number] == USP_CFI_SAME)
		return 0;
	return row->locations[number] == USP_CFI_AT_OFFSET && row->values[number] ? row->values[number] : INT64_MAX;
}

/** Reads "DW_OP_bregN offset". */
static bool match_register(struct usp_cursor *code, unsigned number, int64_t *offset)
{
	bool matches = usp_cursor_u8(code) == DW_OP_breg0 + number;
	*offset = usp_cursor_sleb(code);
	return matches && !code->failed;
}

/** GNU ld's CFA for a PLT: sp + offset + (((pc & 15) >= threshold) << log2(word size)). */
static bool match_plt(const struct usp_arch *arch, struct usp_cursor code, struct usp_rule *rule)
{
	int64_t offset, pc_offset;
	if (!match_register(&code, arch->sp, &offset) || !match_register(&code, arch->pc, &pc_offset) || pc_offset ||
	    !offset_fits(offset) || usp_cursor_left(&code) != PLT_TAIL_SIZE)
		return false;
	const uint8_t *rest = code.data + code.pos;
	uint8_t threshold = (rest[2] - DW_OP_lit0) & 15, shift = __builtin_ctz(arch->word_size);
	const uint8_t expected[PLT_TAIL_SIZE] = { DW_OP_lit0 + 15, DW_OP_and,	       DW_OP_lit0 + threshold,
						  DW_OP_ge,	   DW_OP_lit0 + shift, DW_OP_shl,
						  DW_OP_plus };
	*rule = (struct usp_rule){ USP_RULE_PLT, 0, -arch->word_size, threshold, offset / USP_RULE_UNIT };
	return memcmp(rest, expected, sizeof(expected)) == 0;
}

/** GCC's realigned frame: the CFA is stored below the frame pointer, and the caller's frame pointer at it. */
static bool match_realigned(const struct usp_cfi_machine *machine, struct usp_cursor code, struct usp_rule *rule)
{
	const struct usp_arch *arch = machine->fde->cfi->arch;
	int64_t offset, fp_offset;
	if (!match_register(&code, arch->fp, &offset) || usp_cursor_u8(&code) != DW_OP_deref ||
	    usp_cursor_left(&code) || offset == INT64_MIN || !offset_fits(-offset) ||
	    machine->row.locations[arch->fp] != USP_CFI_AT_EXPRESSION)
		return false;
	code = usp_cfi_expression(machine->fde, machine->row.values[arch->fp]);
	if (!match_register(&code, arch->fp, &fp_offset) || usp_cursor_left(&code) || fp_offset != (int16_t)fp_offset)
		return false;
	*rule = (struct usp_rule){ USP_RULE_REALIGNED, 0, -arch->word_size, fp_offset, -offset / USP_RULE_UNIT };
	return true;
}

static struct usp_rule compile_expression(const struct usp_cfi_machine *machine)
{
	const struct usp_arch *arch = machine->fde->cfi->arch;
	struct usp_cursor code = usp_cfi_expression(machine->fde, machine->row.cfa_expression);
	struct usp_rule rule;
	if (arch->link != USP_NO_REGISTER || slot_of(&machine->row, arch->pc) != -arch->word_size)
		return INTERPRET;
	if (slot_of(&machine->row, arch->fp) == 0 && match_plt(arch, code, &rule))
		return rule;
	return match_realigned(machine, code, &rule) ? rule : INTERPRET;
}

struct usp_rule usp_rule_compile(const struct usp_cfi_machine *machine)
{
	const struct usp_fde *fde = machine->fde;
	const struct usp_arch *arch = fde->cfi->arch;
	const struct usp_cfi_row *row = &machine->row;
	if (fde->is_signal)
		return usp_rule_of_kind(USP_RULE_INTERPRET_SIGNAL);
	if (row->locations[fde->ra_column] == USP_CFI_UNDEFINED)
		return usp_rule_of_kind(USP_RULE_ROOT);
	int64_t ra_offset = slot_of(row, fde->ra_column);
	if (fde->ra_column != (arch->link == USP_NO_REGISTER ? arch->pc : arch->link) ||
	    (!ra_offset && arch->link == USP_NO_REGISTER) || row->locations[arch->sp] != USP_CFI_SAME)
		return INTERPRET;
	if (row->cfa_expression)
		return compile_expression(machine);
	return usp_rule_make(arch, row->cfa_register, row->cfa_offset, ra_offset, slot_of(row, arch->fp),
			     slot_of(row, arch->thumb_fp));
}
