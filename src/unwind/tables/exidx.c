#include "unwind/tables/exidx.h"

#include "base/search.h"
#include "unwind/arch/registers.h"

enum {
	ROW_SIZE = 8,
	CANNOT_UNWIND = 1,
	SHORT_FORM = 0x80, // The top byte of an entry for one of Arm's own personality routines.
	LAST_LONG_FORM = 0x82,
	FINISH_CODE = 0xb0,
	R7 = 7,
	R11 = 11,
	SP = 13,
	LR = 14,
	PC = 15,
};

/** Follows a 31-bit offset that counts from its own address. */
static uint32_t follow(struct usp_span span, size_t offset)
{
	return span.address + offset + ((int32_t)(usp_load_u32(span.data + offset, false) << 1) >> 1);
}

static bool open_instructions(struct usp_span span, struct usp_exidx_entry *out)
{
	struct usp_cursor cur = usp_span_cursor(span);
	uint32_t first = usp_cursor_u32(&cur), personality = first >> 24, more_words = 0;
	out->words = span.data;
	if (personality < SHORT_FORM) { // The address of a routine. GCC's and LLVM's find a count in the next byte.
		more_words = usp_cursor_u32(&cur) >> 24;
		out->next = sizeof(first) + 1;
	} else if (personality == SHORT_FORM) {
		out->next = 1;
	} else {
		more_words = first >> 16 & 0xff;
		out->next = 2;
	}
	out->end = cur.pos + more_words * sizeof(first);
	return !cur.failed && personality <= LAST_LONG_FORM && out->end <= span.size;
}

bool usp_exidx_find(const struct usp_image *image, struct usp_span index, uint64_t address, struct usp_exidx_entry *out)
{
	size_t after = USP_COUNT_LEADING(i, index.size / ROW_SIZE, (follow(index, i * ROW_SIZE) & ~1u) <= address);
	if (after == 0)
		return false;
	size_t offset = after * ROW_SIZE - 4;
	uint32_t word = usp_load_u32(index.data + offset, false);
	if (word == CANNOT_UNWIND)
		return false;
	struct usp_span inline_word = { .data = index.data + offset, .size = 4 };
	out->function = follow(index, offset - 4) & ~1u;
	return open_instructions(word >> 31 ? inline_word : usp_image_bytes(image, follow(index, offset)), out);
}

struct operation {
	enum {
		FINISH,
		REFUSE,
		ADD,  // To the virtual sp.
		LOAD, // The virtual sp from a register.
		POP,  // A mask of registers.
	} kind;
	uint32_t value;
};

static uint8_t next_byte(struct usp_exidx_entry *entry)
{
	return entry->next < entry->end ? entry->words[entry->next++ ^ 3] : FINISH_CODE;
}

static uint32_t next_uleb(struct usp_exidx_entry *entry)
{
	uint32_t value = 0;
	for (unsigned shift = 0, byte = 0x80; shift < 32 && (byte & 0x80); shift += 7) {
		byte = next_byte(entry);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

/** As in the table of frame-unwinding instructions in Arm's EHABI. */
static struct operation decode(struct usp_exidx_entry *entry)
{
	uint32_t code = next_byte(entry), operand;
	switch (code) {
	case 0x00 ... 0x3f:
		return (struct operation){ ADD, 4 * (code + 1) };
	case 0x40 ... 0x7f:
		return (struct operation){ ADD, -4 * ((code & 0x3f) + 1) };
	case 0x80 ... 0x8f:
		operand = (code & 15) << 12 | (uint32_t)next_byte(entry) << 4;
		return (struct operation){ operand ? POP : REFUSE, operand };
	case 0x90 ... 0x9f:
		return (struct operation){ (code & 15) == SP || (code & 15) == PC ? REFUSE : LOAD, code & 15 };
	case 0xa0 ... 0xaf:
		return (struct operation){ POP, ((2u << (code & 7)) - 1) << 4 | (code & 8 ? 1u << LR : 0) };
	case FINISH_CODE:
		return (struct operation){ FINISH, 0 };
	case 0xb1:
		operand = next_byte(entry);
		return (struct operation){ operand && operand < 16 ? POP : REFUSE, operand };
	case 0xb2:
		return (struct operation){ ADD, 0x204 + 4 * next_uleb(entry) };
	case 0xb4: // Pops the return address's signature.
		return (struct operation){ ADD, 4 };
	case 0xb5: // Says how that was made.
		return (struct operation){ ADD, 0 };
	// The rest pop floating-point and coprocessor registers, which only moves the virtual sp.
	case 0xb3:
		return (struct operation){ ADD, 8 * ((next_byte(entry) & 15) + 1) + 4 };
	case 0xb8 ... 0xbf:
		return (struct operation){ ADD, 8 * ((code & 7) + 1) + 4 };
	case 0xc6:
	case 0xc8:
	case 0xc9:
		return (struct operation){ ADD, 8 * ((next_byte(entry) & 15) + 1) };
	case 0xc0 ... 0xc5:
	case 0xd0 ... 0xd7:
		return (struct operation){ ADD, 8 * ((code & 7) + 1) };
	case 0xc7:
		operand = next_byte(entry);
		return (struct operation){ operand && operand < 16 ? ADD : REFUSE, 4 * __builtin_popcount(operand) };
	default:
		return (struct operation){ REFUSE, 0 };
	}
}

struct usp_rule usp_exidx_compile(struct usp_exidx_entry entry)
{
	unsigned base = SP;
	int64_t offset = 0, slots[PC + 1] = { 0 };
	uint32_t popped = 0;
	for (struct operation operation; (operation = decode(&entry)).kind != FINISH;) {
		if (operation.kind == REFUSE)
			return usp_rule_of_kind(USP_RULE_NO_INFO);
		if (operation.kind == ADD) {
			offset += (int32_t)operation.value;
		} else if (operation.kind == LOAD) {
			base = popped ? USP_NO_REGISTER : operation.value;
			offset = 0;
		} else {
			popped |= operation.value;
			for (uint32_t mask = operation.value; mask; mask &= mask - 1, offset += 4)
				slots[__builtin_ctz(mask)] = offset;
		}
	}
	if (popped & (1u << SP | 1u << PC))
		return usp_rule_of_kind(USP_RULE_INTERPRET);
	for (unsigned number = 0; number < PC; number++)
		slots[number] = popped >> number & 1 ? slots[number] - offset : 0;
	return usp_rule_make(&usp_arch_arm, base, offset, slots[LR], slots[R11], slots[R7]);
}

static enum usp_unwind_end pop_registers(uint32_t mask, const struct usp_frame_inputs *inputs,
					 struct usp_registers *registers)
{
	uint32_t address = registers->values[SP];
	registers->values[SP] = address + 4u * __builtin_popcount(mask); // Unless sp is itself among them.
	for (; mask; mask &= mask - 1, address += 4) {
		unsigned number = __builtin_ctz(mask);
		if (number != PC &&
		    !usp_slot_is_live(inputs->arch, inputs->memory, address, inputs->registers->values[SP]))
			continue;
		uint64_t value;
		USP_STEP(usp_memory_read(inputs->memory, address, 4, &value));
		usp_registers_put(registers, number, value);
	}
	return USP_END_UNKNOWN;
}

enum usp_unwind_end usp_exidx_step(struct usp_exidx_entry entry, const struct usp_frame_inputs *inputs,
				   struct usp_registers *caller)
{
	*caller = *inputs->registers;
	caller->known &= ~USP_BIT(PC);
	for (struct operation operation; (operation = decode(&entry)).kind != FINISH;) {
		if (operation.kind == REFUSE)
			return USP_END_NO_INFO;
		if (operation.kind == POP)
			USP_STEP(pop_registers(operation.value, inputs, caller));
		else if (operation.kind == ADD)
			caller->values[SP] = (uint32_t)(caller->values[SP] + operation.value);
		else if (usp_registers_has(caller, operation.value))
			caller->values[SP] = caller->values[operation.value];
		else
			return USP_END_MISSING_REGISTER;
	}
	if (usp_registers_has(caller, PC))
		return USP_END_UNKNOWN;
	if (!usp_registers_has(caller, LR))
		return USP_END_MISSING_REGISTER;
	usp_registers_put(caller, PC, caller->values[LR]);
	caller->known &= ~USP_BIT(LR);
	return USP_END_UNKNOWN;
}
