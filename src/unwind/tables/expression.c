#include "unwind/tables/expression.h"

#include "unwind/arch/registers.h"

enum {
	MAX_DEPTH = 32,
	MAX_OPERATIONS = 1000, // Branches can loop.
};

struct evaluator {
	struct usp_cursor code; // Its `failed` stands for any fault in the expression.
	const struct usp_frame_inputs *inputs;
	uint64_t stack[MAX_DEPTH];
	size_t depth;
};

static void push(struct evaluator *evaluator, uint64_t value)
{
	evaluator->code.failed |= evaluator->depth == MAX_DEPTH;
	if (!evaluator->code.failed)
		evaluator->stack[evaluator->depth++] = usp_arch_wrap(evaluator->inputs->arch, value);
}

static uint64_t peek(struct evaluator *evaluator, size_t from_top)
{
	evaluator->code.failed |= from_top >= evaluator->depth;
	return evaluator->code.failed ? 0 : evaluator->stack[evaluator->depth - 1 - from_top];
}

static uint64_t pop(struct evaluator *evaluator)
{
	uint64_t value = peek(evaluator, 0);
	evaluator->depth -= !evaluator->code.failed;
	return value;
}

static int64_t pop_signed(struct evaluator *evaluator)
{
	uint64_t value = pop(evaluator);
	return evaluator->inputs->arch->word_size == 4 ? (int32_t)value : (int64_t)value;
}

static uint64_t read_constant(struct usp_cursor *code, uint8_t operation)
{
	switch (operation) {
	case DW_OP_const1u:
		return usp_cursor_u8(code);
	case DW_OP_const1s:
		return (int8_t)usp_cursor_u8(code);
	case DW_OP_const2u:
		return usp_cursor_u16(code);
	case DW_OP_const2s:
		return (int16_t)usp_cursor_u16(code);
	case DW_OP_const4u:
		return usp_cursor_u32(code);
	case DW_OP_const4s:
		return (int32_t)usp_cursor_u32(code);
	case DW_OP_constu:
	case DW_OP_consts:
		return usp_cursor_leb(code, operation == DW_OP_consts);
	default:
		return usp_cursor_u64(code);
	}
}

/** Also rejects any operation that is not known. */
static uint64_t binary(struct evaluator *evaluator, uint8_t operation)
{
	int64_t signed_b = pop_signed(evaluator), signed_a = pop_signed(evaluator);
	uint64_t a = usp_arch_wrap(evaluator->inputs->arch, signed_a);
	uint64_t b = usp_arch_wrap(evaluator->inputs->arch, signed_b);
	switch (operation) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_div:
		if (signed_b == 0)
			break;
		return signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
	case DW_OP_mod:
		if (b == 0)
			break;
		return a % b;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return signed_a >> USP_MIN(b, 63u);
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_ge:
		return signed_a >= signed_b;
	case DW_OP_gt:
		return signed_a > signed_b;
	case DW_OP_le:
		return signed_a <= signed_b;
	case DW_OP_lt:
		return signed_a < signed_b;
	default:
		break;
	}
	evaluator->code.failed = true;
	return 0;
}

/** Moves the top of the stack below the `count` - 1 values under it. */
static void rotate(struct evaluator *evaluator, size_t count)
{
	peek(evaluator, count - 1);
	if (evaluator->code.failed)
		return;
	uint64_t *values = evaluator->stack + evaluator->depth - count, top = values[count - 1];
	memmove(values + 1, values, (count - 1) * sizeof(*values));
	values[0] = top;
}

static void compute(struct evaluator *evaluator, uint8_t operation)
{
	struct usp_cursor *code = &evaluator->code;
	switch (operation) {
	case DW_OP_addr:
		push(evaluator, usp_cursor_word(code, evaluator->inputs->arch->word_size) + evaluator->inputs->bias);
		break;
	case DW_OP_const1u ... DW_OP_consts:
		push(evaluator, read_constant(code, operation));
		break;
	case DW_OP_lit0 ... DW_OP_lit0 + 31:
		push(evaluator, operation - DW_OP_lit0);
		break;
	case DW_OP_dup:
	case DW_OP_over:
		push(evaluator, peek(evaluator, operation == DW_OP_over));
		break;
	case DW_OP_pick:
		push(evaluator, peek(evaluator, usp_cursor_u8(code)));
		break;
	case DW_OP_drop:
		pop(evaluator);
		break;
	case DW_OP_swap:
	case DW_OP_rot:
		rotate(evaluator, operation == DW_OP_swap ? 2 : 3);
		break;
	case DW_OP_abs:
	case DW_OP_neg: {
		int64_t value = pop_signed(evaluator);
		push(evaluator, operation == DW_OP_neg || value < 0 ? -(uint64_t)value : (uint64_t)value);
		break;
	}
	case DW_OP_not:
		push(evaluator, ~pop(evaluator));
		break;
	case DW_OP_plus_uconst:
		push(evaluator, pop(evaluator) + usp_cursor_uleb(code));
		break;
	case DW_OP_skip:
	case DW_OP_bra: {
		int16_t distance = (int16_t)usp_cursor_u16(code);
		if (operation == DW_OP_skip || pop(evaluator))
			usp_cursor_seek(code, (uint64_t)code->pos + distance);
		break;
	}
	case DW_OP_nop:
		break;
	default:
		push(evaluator, binary(evaluator, operation));
	}
}

static enum usp_unwind_end push_register(struct evaluator *evaluator, uint64_t number, bool has_offset)
{
	if (!usp_registers_has(evaluator->inputs->registers, number))
		return USP_END_MISSING_REGISTER;
	push(evaluator,
	     evaluator->inputs->registers->values[number] + (has_offset ? usp_cursor_sleb(&evaluator->code) : 0));
	return USP_END_UNKNOWN;
}

static enum usp_unwind_end dereference(struct evaluator *evaluator, size_t size)
{
	const struct usp_frame_inputs *inputs = evaluator->inputs;
	uint64_t address = pop(evaluator) & inputs->arch->data_mask, value;
	if (evaluator->code.failed || size == 0 || size > inputs->arch->word_size)
		return USP_END_NO_INFO;
	USP_STEP(usp_memory_read(inputs->memory, address, size, &value));
	push(evaluator, value);
	return USP_END_UNKNOWN;
}

static enum usp_unwind_end execute(struct evaluator *evaluator)
{
	uint8_t operation = usp_cursor_u8(&evaluator->code);
	switch (operation) {
	case DW_OP_reg0 ... DW_OP_reg0 + 31:
		return push_register(evaluator, operation - DW_OP_reg0, false);
	case DW_OP_breg0 ... DW_OP_breg0 + 31:
		return push_register(evaluator, operation - DW_OP_breg0, true);
	case DW_OP_regx:
	case DW_OP_bregx:
		return push_register(evaluator, usp_cursor_uleb(&evaluator->code), operation == DW_OP_bregx);
	case DW_OP_deref:
		return dereference(evaluator, evaluator->inputs->arch->word_size);
	case DW_OP_deref_size:
		return dereference(evaluator, usp_cursor_u8(&evaluator->code));
	default:
		compute(evaluator, operation);
		return USP_END_UNKNOWN;
	}
}

enum usp_unwind_end usp_expression_evaluate(struct usp_cursor code, const struct usp_frame_inputs *inputs,
					    const uint64_t *cfa, uint64_t *out)
{
	struct evaluator evaluator = { .code = code, .inputs = inputs };
	if (cfa)
		push(&evaluator, *cfa);
	for (unsigned count = 0; usp_cursor_left(&evaluator.code); count++) {
		if (count == MAX_OPERATIONS)
			return USP_END_NO_INFO;
		USP_STEP(execute(&evaluator));
	}
	*out = pop(&evaluator);
	return evaluator.code.failed ? USP_END_NO_INFO : USP_END_UNKNOWN;
}
