/* From a frame to its caller, by a rule. */
#include "unwind/tables/cfi_step.h"
#include "unwind/walk.h"

static enum usp_unwind_end read_word(struct usp_walk *walk, uint64_t address, uint64_t *out)
{
	return usp_memory_read(&walk->memory, address & walk->arch->data_mask, walk->arch->word_size, out);
}

/** A register that cannot be read becomes unknown, which matters only if a later frame needs it. */
static void restore(struct usp_walk *walk, uint64_t cfa, int offset, uint64_t sp, uint64_t *value)
{
	if (offset && usp_slot_is_live(walk->arch, &walk->memory, cfa + offset, sp) &&
	    read_word(walk, cfa + offset, value) != USP_END_UNKNOWN)
		*value = 0;
}

static enum usp_unwind_end find_cfa(struct usp_walk *walk, struct usp_rule rule, const struct usp_frame_state *frame,
				    uint64_t *cfa)
{
	uint64_t offset = usp_rule_offset(rule), base = frame->sp;
	if (rule.kind == USP_RULE_FP || rule.kind == USP_RULE_FP_EDGE || rule.kind == USP_RULE_REALIGNED)
		base = frame->fp;
	else if (rule.kind == USP_RULE_THUMB_FP)
		base = frame->thumb_fp;
	else if (rule.kind == USP_RULE_PLT && (int)(frame->pc & 15) >= rule.fp_offset)
		offset += walk->arch->word_size;
	if (!base)
		return USP_END_MISSING_REGISTER;
	if (rule.kind == USP_RULE_REALIGNED)
		return read_word(walk, base - offset, cfa);
	*cfa = (base + offset) & walk->arch->data_mask;
	return USP_END_UNKNOWN;
}

enum usp_unwind_end usp_step_quick(struct usp_walk *walk, struct usp_rule rule, struct usp_frame_state *frame)
{
	uint64_t cfa, pc = frame->link;
	USP_STEP(find_cfa(walk, rule, frame, &cfa));
	if (cfa < frame->sp)
		return USP_END_NO_PROGRESS;
	if (rule.ra_offset && (walk->arch->link == USP_NO_REGISTER || cfa + rule.ra_offset >= frame->sp))
		USP_STEP(read_word(walk, cfa + rule.ra_offset, &pc));
	else if (!pc)
		return USP_END_MISSING_REGISTER;

	if (rule.kind == USP_RULE_REALIGNED)
		USP_STEP(read_word(walk, frame->fp + rule.fp_offset, &frame->fp));
	else if (rule.kind != USP_RULE_PLT)
		restore(walk, cfa, rule.fp_offset, frame->sp, &frame->fp);
	restore(walk, cfa, rule.thumb_fp_offset, frame->sp, &frame->thumb_fp);
	frame->pc = pc & walk->code_mask;
	frame->sp = cfa;
	frame->link = 0;
	frame->method = USP_FOUND_QUICK;
	frame->interrupted = frame->sp_is_bound = false;
	return USP_END_UNKNOWN;
}

static void put_frame(struct usp_walk *walk, const struct usp_frame_state *frame)
{
	const struct usp_arch *arch = walk->arch;
	const uint8_t numbers[] = { arch->fp, arch->thumb_fp, arch->link };
	const uint64_t values[] = { frame->fp, frame->thumb_fp, frame->link };
	for (size_t i = 0; i < USP_COUNT(numbers); i++) {
		if (values[i])
			usp_registers_put(&walk->registers, numbers[i], values[i]);
		else if (numbers[i] != USP_NO_REGISTER)
			walk->registers.known &= ~USP_BIT(numbers[i]);
	}
	usp_registers_put(&walk->registers, arch->pc, frame->pc);
	usp_registers_put(&walk->registers, arch->sp, frame->sp);
	walk->registers_interrupted = frame->interrupted;
}

void usp_walk_forget_registers(struct usp_walk *walk)
{
	walk->registers.known = 0;
	walk->behind = 0;
	put_frame(walk, &walk->frame);
}

static enum usp_unwind_end restore_context(struct usp_walk *walk, uint64_t address, struct usp_registers *out)
{
	const struct usp_arch *arch = walk->arch;
	*out = (struct usp_registers){ .arch = arch->id };
	for (size_t i = 0; i < arch->signal.count; i++) {
		uint64_t value;
		USP_STEP(read_word(walk, address + i * arch->word_size, &value));
		usp_registers_put(out, arch->signal.numbers[i], value);
	}
	return USP_END_UNKNOWN;
}

/** Moves `registers` from `frame`, which they describe, to its caller. */
static enum usp_unwind_end apply(struct usp_walk *walk, const struct usp_description *description, uint64_t bias,
				 struct usp_frame_state frame)
{
	struct usp_rule rule = description->rule;
	if (rule.kind <= USP_RULE_PLT) {
		USP_STEP(usp_step_quick(walk, rule, &frame));
		put_frame(walk, &frame);
		return USP_END_UNKNOWN;
	}
	struct usp_frame_inputs inputs = { walk->arch, &walk->registers, &walk->memory, bias };
	struct usp_registers caller;
	if (rule.kind == USP_RULE_SIGNAL)
		USP_STEP(restore_context(walk, frame.sp + usp_rule_offset(rule), &caller));
	else if (rule.kind != USP_RULE_INTERPRET && rule.kind != USP_RULE_INTERPRET_SIGNAL)
		return USP_END_NO_INFO;
	else if (description->source == USP_SOURCE_EXIDX)
		USP_STEP(usp_exidx_step(description->exidx, &inputs, &caller));
	else
		USP_STEP(usp_cfi_step(&description->fde, frame.pc - !frame.interrupted - bias, &inputs, &caller));
	walk->registers = caller;
	walk->registers_interrupted = rule.kind != USP_RULE_INTERPRET;
	return USP_END_UNKNOWN;
}

static enum usp_unwind_end interpret(struct usp_walk *walk)
{
	struct usp_frame_state frame;
	usp_walk_frame_of_registers(walk, &frame);
	struct usp_place place;
	struct usp_description description;
	usp_walk_describe(walk, frame.pc, frame.interrupted, USP_WANT_ENTRY, &place, &description);
	enum usp_unwind_end end = apply(walk, &description, place.code.bias, frame);
	usp_walk_release(walk, &place);
	return end;
}

void usp_walk_update_registers(struct usp_walk *walk)
{
	while (walk->behind && interpret(walk) == USP_END_UNKNOWN)
		walk->behind--;
	struct usp_frame_state reached;
	usp_walk_frame_of_registers(walk, &reached);
	if (walk->behind || reached.pc != walk->frame.pc || reached.sp != walk->frame.sp)
		usp_walk_forget_registers(walk);
}

enum usp_unwind_end usp_step_exact(struct usp_walk *walk, struct usp_frame_state *frame)
{
	if (walk->rule.kind == USP_RULE_SIGNAL) {
		struct usp_description context = { .rule = walk->rule };
		USP_STEP(apply(walk, &context, 0, *frame));
	} else {
		usp_walk_update_registers(walk);
		USP_STEP(interpret(walk));
	}
	walk->behind = 0;
	usp_walk_frame_of_registers(walk, frame);
	frame->method = frame->interrupted ? USP_FOUND_SIGNAL : USP_FOUND_INTERPRETER;
	return USP_END_UNKNOWN;
}
