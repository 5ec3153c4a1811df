#include "event/marker.h"
#include "export/print.h"

static bool add_guess(struct usp_named_stack *out)
{
	return usp_vec_push(&out->frames, (struct usp_art_frame){ .function = usp_marker_name(USP_MARKER_GUESSED) }) &&
	       usp_vec_push(&out->places, (struct usp_frame_place){ .guessed = true });
}

static bool add_address(struct usp_named_stack *out, const struct usp_stack *stack, uint32_t index)
{
	uint64_t lookup = usp_stack_lookup_address(stack, index);
	const struct usp_mapping *mapping = usp_space_find(usp_stack_space(stack, index), lookup);
	struct usp_name names[USP_MAX_NAMES];
	names[0] = (struct usp_name){ 0 };
	size_t count =
		mapping ? usp_module_names(mapping->module, usp_mapping_address(mapping, lookup), false, names) : 1;
	if (usp_stack_stand_in(stack))
		names[0].function = usp_marker_name(usp_stack_stand_in(stack));
	for (size_t i = 0; i < count; i++)
		if (!usp_vec_push(&out->frames, (struct usp_art_frame){ mapping ? mapping->module : NULL,
									names[i].function, false }) ||
		    !usp_vec_push(&out->places,
				  (struct usp_frame_place){ stack->addresses[index], .inlined = names[i].inlined }))
			return false;
	return true;
}

bool usp_named_stack_fill(struct usp_named_stack *out, const struct usp_trace *trace, const struct usp_stack *stack)
{
	out->frames.count = out->places.count = 0;
	for (uint32_t i = 0; i < stack->count; i++) {
		if (usp_stack_is_guessed_at(stack, i) && !add_guess(out))
			return false;
		if (!add_address(out, stack, i))
			return false;
	}
	bool managed = false;
	USP_FOR_EACH(frame, &out->frames)
		managed |= frame->module && usp_module_is_managed(frame->module);
	if (managed)
		usp_art_hide_frames(usp_trace_symbolizer(trace), out->frames.items, out->frames.count);
	return true;
}

void usp_named_stack_deinit(struct usp_named_stack *stack)
{
	usp_vec_deinit(&stack->frames);
	usp_vec_deinit(&stack->places);
}
