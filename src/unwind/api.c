/* The walks of <unspool/unwind.h>. Each public function captures the registers itself, so that exactly one frame, its
 * own, lies between them and its caller. */
#include "base/sized.h"
#include "unwind/targets/local.h"
#include "unwind/targets/target.h"

_Static_assert(sizeof(struct usp_walk) <= sizeof(struct usp_unwind_cursor), "a cursor holds a walk");
_Static_assert(offsetof(struct usp_registers, values) == 16, "capture.S relies on this");

int usp_backtrace(void **pcs, int capacity)
{
	if (capacity <= 0)
		return 0;
	struct usp_walk walk;
	usp_registers_capture(&walk.registers);
	usp_local_prepare(&walk, USP_CACHE_GLOBAL);
	usp_walk_begin(&walk, false);
	usp_local_open_stack(&walk.memory, walk.frame.sp);
	return (int)usp_walk_callers(&walk, pcs, capacity);
}

static bool configure(struct usp_walk *walk, const struct usp_walk_options *options)
{
	if (options->mode > USP_UNWIND_FP || options->cache > USP_CACHE_NONE)
		return false;
	if (options->registers)
		walk->registers = *options->registers;
	else if (options->target || options->stack)
		return false;
	const struct usp_arch *arch = usp_arch_by_id(walk->registers.arch);
	if (!arch || (!options->target && arch != usp_arch_host()))
		return false;

	if (options->target)
		usp_target_prepare(options->target, walk, arch, options->cache);
	else
		usp_local_prepare(walk, options->cache);
	if (options->pac_mask)
		walk->code_mask = usp_arch_code_mask(arch, options->pac_mask);
	walk->mode = options->mode;
	walk->purpose = USP_FOR_END;
	if (!usp_walk_begin(walk, options->registers != NULL))
		return false;

	if (options->stack) {
		if (!options->target) // Nothing may be read beyond the copy: the live stack has moved on.
			walk->memory = (struct usp_memory){ 0 };
		usp_memory_set_copy(&walk->memory, walk->frame.sp, options->stack, options->stack_size);
	} else if (!options->target) {
		usp_local_open_stack(&walk->memory, walk->frame.sp);
	}
	return true;
}

/** `walk->registers` are those of the public function. Leaves a walk that cannot start ended. */
static void start(struct usp_walk *walk, const struct usp_walk_options *given, bool outlives_call)
{
	struct usp_walk_options options;
	if (!usp_sized_copy(&options, sizeof(options), given) || !configure(walk, &options)) {
		*walk = (struct usp_walk){ .arch = usp_arch_host(), .end = USP_END_INVALID };
		return;
	}
	if (!options.registers) {
		usp_walk_drop_frame(walk);
		if (outlives_call) // What the dropped frame saved will soon be overwritten.
			usp_walk_update_registers(walk);
	}
	struct usp_frame skipped;
	while (options.skip-- && usp_walk_next(walk, &skipped))
		;
}

size_t usp_walk(const struct usp_walk_options *options, struct usp_frame *frames, size_t capacity,
		enum usp_unwind_end *end)
{
	struct usp_walk walk;
	usp_registers_capture(&walk.registers);
	start(&walk, options, false);
	size_t count = usp_walk_frames(&walk, frames, capacity);
	if (end)
		*end = walk.end;
	return count;
}

void usp_snapshot_take(const struct usp_walk_options *options, struct usp_snapshot *out)
{
	struct usp_walk walk;
	usp_registers_capture(&walk.registers);
	start(&walk, options, false);
	out->count = usp_walk_frames(&walk, out->frames, USP_SNAPSHOT_FRAMES);
	out->end = walk.end;
}

void usp_unwind_cursor_init(struct usp_unwind_cursor *cursor, const struct usp_walk_options *options)
{
	struct usp_walk walk;
	usp_registers_capture(&walk.registers);
	start(&walk, options, true);
	memcpy(cursor, &walk, sizeof(walk));
}

bool usp_unwind_cursor_step(struct usp_unwind_cursor *cursor, struct usp_frame *out)
{
	return usp_walk_next((struct usp_walk *)cursor, out);
}

enum usp_unwind_end usp_unwind_cursor_end(const struct usp_unwind_cursor *cursor)
{
	return ((const struct usp_walk *)cursor)->end;
}

bool usp_unwind_cursor_register(struct usp_unwind_cursor *cursor, unsigned number, uint64_t *out)
{
	struct usp_walk *walk = (struct usp_walk *)cursor;
	const struct usp_arch *arch = walk->arch;
	if (!walk->visited || number >= USP_REGISTER_COUNT)
		return false;
	if (number == arch->pc || number == arch->sp) {
		*out = number == arch->pc ? walk->frame.pc : walk->frame.sp;
		return true;
	}
	if (!walk->frame.interrupted && !(arch->preserved & USP_BIT(number)))
		return false;
	usp_walk_update_registers(walk);
	if (!usp_registers_has(&walk->registers, number))
		return false;
	*out = walk->registers.values[number];
	return true;
}
