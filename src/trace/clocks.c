/* Relates the clocks of several inputs. Each joins the first earlier one that it can be related to. */
#include "trace/timeline.h"

/* Two measurements of when a machine booted differ by little, unless its time was set in between. */
static const int64_t same_boot = 2 * USP_NS_PER_S;

static bool same_kernel_clock(const struct usp_source_facts *a, const struct usp_source_facts *b)
{
	if (a->clock.kind != b->clock.kind)
		return false;
	if (a->clock.kind == USP_CLOCK_OTHER)
		return a->clock.identity && b->clock.identity && strcmp(a->clock.identity, b->clock.identity) == 0;
	if (a->clock.has_wall_offset && b->clock.has_wall_offset) {
		int64_t gap = (uint64_t)a->clock.wall_offset + a->clock.bias - b->clock.wall_offset - b->clock.bias;
		return -same_boot < gap && gap < same_boot;
	}
	return a->clock.kind == USP_CLOCK_REALTIME || !a->hostname || !b->hostname ||
	       strcmp(a->hostname, b->hostname) == 0;
}

static bool tells_unix_time(const struct usp_clock *clock)
{
	return clock->has_wall_offset && !clock->wall_offset;
}

/* What takes a time of `from` to the clock of `to`. */
static bool find_shift(const struct usp_source_facts *from, const struct usp_source_facts *to, bool exact,
		       int64_t *shift)
{
	*shift = 0;
	if (from->clock.kind == USP_CLOCK_NONE || to->clock.kind == USP_CLOCK_NONE)
		return from->clock.kind == to->clock.kind;
	if (tells_unix_time(&from->clock) && tells_unix_time(&to->clock))
		return !exact;
	if (same_kernel_clock(from, to))
		return from->clock.kind == USP_CLOCK_OTHER ||
		       !__builtin_sub_overflow(to->clock.bias, from->clock.bias, shift);
	return !exact && from->clock.has_wall_offset && to->clock.has_wall_offset &&
	       !__builtin_sub_overflow(from->clock.wall_offset, to->clock.wall_offset, shift);
}

static bool join_earlier(struct usp_timeline *timeline, struct usp_input *input, bool exact)
{
	// The leaders of thousands of traces are among the first few, and this keeps the search linear.
	const struct usp_input *end = USP_MIN(input, timeline->inputs.items + USP_MIN(timeline->inputs.count, 256));
	for (const struct usp_input *other = timeline->inputs.items; other < end; other++) {
		int64_t shift;
		if (find_shift(&input->source->facts, &other->source->facts, exact, &shift) &&
		    !__builtin_add_overflow(shift, other->shift, &shift)) {
			input->shift = shift;
			input->group = other->group;
			return true;
		}
	}
	return false;
}

void usp_timeline_relate_clocks(struct usp_timeline *timeline)
{
	const struct usp_input *leader = NULL;
	USP_FOR_EACH(input, &timeline->inputs) {
		// A shared kernel clock is exact, so it is tried before the wall clock, which is only as good as NTP.
		if (join_earlier(timeline, input, true) || join_earlier(timeline, input, false))
			continue;
		input->group = timeline->group_count++;
	}
	USP_FOR_EACH(input, &timeline->inputs) {
		if (!input->head)
			continue;
		leader = leader ? leader : input;
		if (input->group == leader->group || timeline->unrelated)
			continue;
		timeline->unrelated = true;
		usp_notice(&timeline->options.notices,
			   "the clocks of %s and %s cannot be related, so their events come one input after the other "
			   "(perf record needs -k CLOCK_MONOTONIC to line up with a trace)",
			   leader->path, input->path);
	}
}
