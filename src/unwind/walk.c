/* Drives a walk: runs of cached rules in a tight loop, and any other frame with full care. */
#include "unwind/walk.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
	MAX_STALLS = 256 // Signal frames in a corrupt stack could lead in a circle.
};

bool usp_walk_begin(struct usp_walk *walk, bool interrupted)
{
	if (!usp_registers_has(&walk->registers, walk->arch->pc) ||
	    !usp_registers_has(&walk->registers, walk->arch->sp))
		return false;
	if (walk->mode == USP_UNWIND_DWARF)
		walk->cache = NULL;
	walk->recent_tag = walk->tag;
	walk->registers_interrupted = interrupted;
	walk->frame = usp_walk_frame_of_registers(walk);
	walk->visited = false;
	walk->stalls = 0;
	walk->behind = 0;
	walk->end = USP_END_UNKNOWN;
	return true;
}

/** After a frame record that only bounds sp: if this frame has a record too, its rule tells where that puts sp. */
static void correct_sp(struct usp_walk *walk)
{
	struct usp_frame_state *frame = &walk->frame;
	struct usp_rule rule = walk->rule;
	if (rule.kind != USP_RULE_SP || !rule.fp_offset || rule.ra_offset != rule.fp_offset + walk->arch->word_size)
		return;
	uint64_t sp = (frame->fp & walk->arch->data_mask) - rule.fp_offset - usp_rule_offset(rule);
	if (frame->fp && sp > frame->sp) {
		frame->sp = sp;
		usp_walk_forget_registers(walk);
	}
}

static enum usp_unwind_end step_without_rule(struct usp_walk *walk, struct usp_frame_state *frame)
{
	enum usp_rule_kind kind = walk->rule.kind;
	enum usp_unwind_end end = USP_END_NO_INFO;
	if (walk->mode == USP_UNWIND_MIX || walk->mode == USP_UNWIND_FP || kind == USP_RULE_NOT_CODE)
		end = usp_step_guess(walk, frame);
	if (end == USP_END_NO_INFO && kind == USP_RULE_FILE_MISSING)
		return USP_END_FILE_MISSING;
	return end == USP_END_NO_INFO && kind == USP_RULE_NOT_CODE ? USP_END_BAD_ADDRESS : end;
}

/** Even a walk by frame records consults the rules: for roots, for signal frames, and for an interrupted function,
 * which may not have made its record. */
static enum usp_unwind_end find_caller(struct usp_walk *walk, struct usp_frame_state *frame)
{
	enum usp_rule_kind kind = walk->rule.kind;
	if (kind == USP_RULE_ROOT || kind == USP_RULE_PLANTED_ROOT)
		return USP_END_ROOT;
	if (kind == USP_RULE_SIGNAL)
		return usp_step_exact(walk, frame);
	bool by_record = walk->mode == USP_UNWIND_FP && (!frame->interrupted || kind > USP_RULE_PLT);
	if (kind >= USP_RULE_NO_INFO || by_record)
		return step_without_rule(walk, frame);
	if (kind <= USP_RULE_PLT)
		return usp_step_quick(walk, walk->rule, frame);
	return walk->mode == USP_UNWIND_QUT ? USP_END_MISSING_REGISTER : usp_step_exact(walk, frame);
}

/** Leaves the frame that was last visited, if any. */
static enum usp_unwind_end leave(struct usp_walk *walk)
{
	if (!walk->visited)
		return USP_END_UNKNOWN;
	struct usp_frame_state caller = walk->frame;
	USP_STEP(find_caller(walk, &caller));
	if (caller.sp <= walk->frame.sp) {
		bool allowed = caller.interrupted || (walk->frame.interrupted && caller.sp == walk->frame.sp);
		if (!caller.pc && !caller.interrupted)
			return USP_END_ROOT;
		if (!allowed || ++walk->stalls > MAX_STALLS)
			return USP_END_NO_PROGRESS;
	}
	walk->frame = caller;
	walk->visited = false;
	if (caller.method == USP_FOUND_QUICK)
		walk->behind++;
	else if (usp_method_is_guess(caller.method))
		usp_walk_forget_registers(walk);
	return USP_END_UNKNOWN;
}

/** Looks up the current frame, which tells whether it is one, and how to name it. */
static enum usp_unwind_end visit(struct usp_walk *walk, struct usp_frame *out)
{
	const struct usp_frame_state *frame = &walk->frame;
	if (!frame->pc && !frame->interrupted)
		return USP_END_ROOT;
	walk->rule = usp_walk_rule(walk, frame->pc, frame->interrupted);
	enum usp_rule_kind kind = walk->rule.kind;
	if (kind == USP_RULE_NOT_CODE && !frame->interrupted)
		return USP_END_BAD_ADDRESS;
	if (frame->sp_is_bound)
		correct_sp(walk);
	bool planted = kind == USP_RULE_SIGNAL || kind == USP_RULE_INTERPRET_SIGNAL || kind == USP_RULE_PLANTED_ROOT;
	*out = (struct usp_frame){ frame->pc, frame->sp, frame->method, !frame->interrupted && !planted };
	walk->visited = true;
	return USP_END_UNKNOWN;
}

bool usp_walk_next(struct usp_walk *walk, struct usp_frame *out)
{
	if (walk->end == USP_END_UNKNOWN)
		walk->end = leave(walk);
	if (walk->end == USP_END_UNKNOWN)
		walk->end = visit(walk, out);
	return walk->end == USP_END_UNKNOWN;
}

void usp_walk_drop_frame(struct usp_walk *walk)
{
	enum usp_unwind_mode mode = walk->mode;
	if (mode == USP_UNWIND_FP) // The frame is this library's, which keeps no frame record.
		walk->mode = USP_UNWIND_MIX;
	struct usp_frame dropped;
	if (usp_walk_next(walk, &dropped))
		walk->end = leave(walk);
	walk->frame.method = USP_FOUND_REGISTERS;
	walk->mode = mode;
}

/* What follows is compiled once for each form of output and each word size. */

enum output {
	FRAMES,
	POINTERS,
	ADDRESSES,
};

static const size_t output_sizes[] = { sizeof(struct usp_frame), sizeof(void *), sizeof(uint64_t) };

ALWAYS_INLINE char *store(enum output output, char *next, struct usp_frame frame)
{
	if (output == FRAMES)
		*(struct usp_frame *)next = frame;
	else if (output == POINTERS)
		*(void **)next = (void *)(uintptr_t)frame.pc;
	else
		*(uint64_t *)next = frame.pc - frame.after_call;
	return next + output_sizes[output];
}

/** Finds the entry of a caller at `pc`, by its callee's hint if that is right. */
ALWAYS_INLINE struct usp_cache_entry *find_caller_entry(const struct usp_walk *walk, struct usp_rule_cache *cache,
							struct usp_cache_entry *callee, uint64_t pc, uint64_t tag,
							uint64_t *rule_bits)
{
	uint32_t hint = USP_RELAXED(&callee->caller);
	struct usp_cache_entry *entry = (struct usp_cache_entry *)((char *)cache + hint);
	if (USP_LIKELY(usp_cache_entry_matches(entry, pc, tag, rule_bits)))
		return entry;
	entry = usp_cache_find(cache, pc, tag, rule_bits);
	if (entry && (!hint || walk->updates_hints))
		atomic_store_explicit(&callee->caller, (char *)entry - (char *)cache, memory_order_relaxed);
	return entry;
}

/** Stores and leaves frames for as long as their rules are cached and plain, and their slots lie in the window. */
ALWAYS_INLINE char *run_cached(struct usp_walk *walk, enum output output, size_t word, char *next, const char *end)
{
	struct usp_frame_state *frame = &walk->frame;
	struct usp_rule_cache *cache = walk->cache;
	const uint64_t tag = walk->recent_tag, high = walk->memory.high;
	const uintptr_t shift = output == POINTERS ? 0 : walk->memory.shift;
	const char *first = next;
	uint64_t pc = frame->pc, sp = frame->sp, fp = frame->fp, bits;
	enum usp_frame_method method = frame->method;
	struct usp_cache_entry *entry = usp_cache_find(cache, pc, tag, &bits);
	while (entry && next != end) {
		struct usp_rule rule = usp_rule_from_bits(bits);
		uint64_t cfa = sp + usp_rule_offset(rule);
		if (rule.kind != USP_RULE_SP) {
			cfa = fp + usp_rule_offset(rule);
			int lowest =
				USP_MIN(rule.ra_offset, USP_MIN(rule.fp_offset, word == 4 ? rule.thumb_fp_offset : 0));
			if (rule.kind != USP_RULE_FP || cfa < sp - lowest)
				break;
		}
		if (USP_UNLIKELY(cfa > high))
			break;
		next = store(output, next, (struct usp_frame){ pc, sp, method, true });
		pc = usp_peek(shift + cfa + rule.ra_offset, word) & walk->code_mask;
		if (rule.fp_offset)
			fp = usp_peek(shift + cfa + rule.fp_offset, word);
		if (word == 4 && rule.thumb_fp_offset)
			frame->thumb_fp = usp_peek(shift + cfa + rule.thumb_fp_offset, word);
		sp = cfa;
		method = USP_FOUND_QUICK;
		entry = find_caller_entry(walk, cache, entry, pc, tag, &bits);
	}
	if (next != first)
		*frame = (struct usp_frame_state){ pc, sp, fp, frame->thumb_fp, .method = USP_FOUND_QUICK };
	walk->behind += (next - first) / output_sizes[output];
	return next;
}

static inline bool can_run_cached(const struct usp_walk *walk)
{
	const struct usp_frame_state *frame = &walk->frame;
	// The margin keeps sums with a rule's offsets from wrapping around.
	return walk->cache && walk->mode != USP_UNWIND_FP && !frame->interrupted && !frame->sp_is_bound &&
	       usp_memory_in_window(&walk->memory, frame->sp, 1) &&
	       walk->memory.high < UINT64_MAX - USP_RULE_MAX_OFFSET;
}

ALWAYS_INLINE size_t walk_into(struct usp_walk *walk, enum output output, size_t word, void *buffer, size_t capacity,
			       uint32_t *first_guessed)
{
	char *next = buffer;
	const char *end = capacity ? next + capacity * output_sizes[output] : next;
	while (walk->end == USP_END_UNKNOWN && (walk->end = leave(walk)) == USP_END_UNKNOWN) {
		if (first_guessed && !*first_guessed && next != end && usp_method_is_guess(walk->frame.method))
			*first_guessed = (next - (char *)buffer) / output_sizes[output];
		if (can_run_cached(walk))
			next = run_cached(walk, output, word, next, end);
		struct usp_frame frame;
		walk->end = visit(walk, &frame);
		if (walk->end == USP_END_UNKNOWN && next == end)
			walk->end = USP_END_DEPTH_LIMIT;
		if (walk->end == USP_END_UNKNOWN)
			next = store(output, next, frame);
	}
	return (next - (char *)buffer) / output_sizes[output];
}

size_t usp_walk_frames(struct usp_walk *walk, struct usp_frame *frames, size_t capacity)
{
	if (walk->arch->word_size == 4)
		return walk_into(walk, FRAMES, 4, frames, capacity, NULL);
	return walk_into(walk, FRAMES, 8, frames, capacity, NULL);
}

size_t usp_walk_pointers(struct usp_walk *walk, void **pcs, size_t capacity)
{
	return walk_into(walk, POINTERS, sizeof(void *), pcs, capacity, NULL);
}

size_t usp_walk_addresses(struct usp_walk *walk, uint64_t *addresses, size_t capacity, uint32_t *first_guessed)
{
	if (walk->arch->word_size == 4)
		return walk_into(walk, ADDRESSES, 4, addresses, capacity, first_guessed);
	return walk_into(walk, ADDRESSES, 8, addresses, capacity, first_guessed);
}
