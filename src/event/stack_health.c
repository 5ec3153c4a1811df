#include "event/stack_health.h"

enum {
	GOOD_PERCENT = 90,
	MOST_CAUSES = 3,
	REASON_BITS = 8
};

bool usp_stack_health_add(struct usp_stack_health *health, const struct usp_stack *stack)
{
	if (!usp_is_truncated(stack->end)) {
		++*(stack->end == USP_END_ROOT ? &health->complete : &health->unknown);
		return true;
	}
	health->truncated++;
	const struct usp_mapping *last = NULL;
	if (stack->count)
		last = usp_space_find(usp_stack_space(stack, stack->count - 1),
				      usp_stack_lookup_address(stack, stack->count - 1));
	uint64_t key = (last ? last->module->index + UINT64_C(1) : 0) << REASON_BITS | stack->end;
	return usp_map_set(&health->causes, key, usp_map_get(&health->causes, key) + 1);
}

double usp_stack_health_percent(const struct usp_stack_health *health)
{
	return health->truncated ? 100.0 * health->complete / (health->complete + health->truncated) : 100;
}

static const char *remedy(enum usp_unwind_end end, const struct usp_module *module)
{
	if (module && module->jit && end != USP_END_STACK_EXHAUSTED && end != USP_END_DEPTH_LIMIT)
		return "code made at run time needs frame pointers: start Java with -XX:+PreserveFramePointer";
	switch (end) {
	case USP_END_STACK_EXHAUSTED:
		return "the kernel copies at most 64 KiB; --sampler ptrace, with no --stack-size, reads deep stacks "
		       "whole";
	case USP_END_NO_INFO:
		return "install its debug file, or build it with -fasynchronous-unwind-tables or with frame pointers";
	case USP_END_FILE_MISSING:
		return "give --symfs a folder that holds it";
	case USP_END_DEPTH_LIMIT:
		return "record with a larger --max-frames";
	case USP_END_MISSING_REGISTER:
		return "record with --unwind mix; a waiting thread shows only its sp and pc, whatever the mode";
	default:
		return "record with --unwind mix --keep-stacks=failed; 'unspool debug-unwind --failed' then shows each "
		       "step";
	}
}

void usp_stack_health_explain(const struct usp_stack_health *health, struct usp_symbolizer *symbolizer,
			      const struct usp_notices *notices)
{
	if (usp_stack_health_percent(health) >= GOOD_PERCENT)
		return;
	struct usp_map_entry top[MOST_CAUSES + 1] = { 0 };
	for (size_t i = 0; i < health->causes.capacity; i++) {
		size_t place = MOST_CAUSES;
		for (; place && health->causes.entries[i].value > top[place - 1].value; place--)
			top[place] = top[place - 1];
		top[place] = health->causes.entries[i];
	}
	for (size_t i = 0; i < MOST_CAUSES && top[i].value * 10 >= top[0].value; i++) {
		enum usp_unwind_end end = top[i].key & ((1 << REASON_BITS) - 1);
		uint64_t number = top[i].key >> REASON_BITS;
		const struct usp_module *module = number ? usp_symbolizer_module_at(symbolizer, number - 1) : NULL;
		usp_notice(notices, "%.1f%% of the stacks stop in %s (%s): %s",
			   100.0 * top[i].value / (health->complete + health->truncated),
			   module ? module->path : "unmapped memory", usp_unwind_end_text(end), remedy(end, module));
	}
}

void usp_stack_health_deinit(struct usp_stack_health *health)
{
	usp_map_deinit(&health->causes);
}
