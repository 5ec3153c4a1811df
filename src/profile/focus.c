#include "profile/focus.h"

enum {
	FOCUSED = 1,
	IGNORED = 2,
	HIDES_FRAMES = 4, // It is a marker.
};

static enum usp_status compile(const char *pattern, regex_t *out, bool *compiled, struct usp_error *err)
{
	if (!pattern)
		return USP_OK;
	int code = regcomp(out, pattern, REG_EXTENDED | REG_NOSUB);
	*compiled = code == 0;
	if (*compiled)
		return USP_OK;
	char cause[128];
	regerror(code, out, cause, sizeof(cause));
	return usp_fail(err, USP_E_INVALID, "'%s' is not a regular expression: %s", pattern, cause);
}

enum usp_status usp_focus_init(struct usp_focus *out, const char *focus, const char *ignore, struct usp_error *err)
{
	USP_TRY(compile(focus, &out->focus, &out->has_focus, err));
	return compile(ignore, &out->ignore, &out->has_ignore, err);
}

void usp_focus_deinit(struct usp_focus *focus)
{
	if (focus->has_focus)
		regfree(&focus->focus);
	if (focus->has_ignore)
		regfree(&focus->ignore);
	usp_vec_deinit(&focus->matches);
}

static bool match_new_functions(struct usp_focus *focus, const struct usp_frame_table *table)
{
	while (focus->matches.count < table->functions.count) {
		const struct usp_function *function = &table->functions.items[focus->matches.count];
		uint8_t matches = function->kind == USP_FRAME_MARKER ? HIDES_FRAMES : 0;
		if (focus->has_focus && regexec(&focus->focus, function->name, 0, NULL, 0) == 0)
			matches |= FOCUSED;
		if (focus->has_ignore && regexec(&focus->ignore, function->name, 0, NULL, 0) == 0)
			matches |= IGNORED;
		if (!usp_vec_push(&focus->matches, matches))
			return false;
	}
	return true;
}

bool usp_focus_judge(struct usp_focus *focus, const struct usp_frame_table *table, const usp_id_list *frames,
		     uint64_t weight, struct usp_judged *judged, bool *kept)
{
	*kept = true;
	if (!focus->has_focus && !focus->has_ignore)
		return true;
	if (!match_new_functions(focus, table))
		return false;
	unsigned matches = 0;
	USP_FOR_EACH(frame, frames)
		matches |= focus->matches.items[table->frames.items[*frame].function];

	bool in_focus = !focus->has_focus || (matches & FOCUSED);
	bool more_frames_matter = !(matches & IGNORED) && (focus->has_ignore || !in_focus);
	bool doubtful = more_frames_matter && (matches & HIDES_FRAMES);
	*kept = in_focus && !(matches & IGNORED);
	judged->all += weight;
	if (*kept)
		judged->kept += weight;
	if (doubtful)
		judged->doubtful += weight;
	if (doubtful && *kept)
		judged->doubtful_kept += weight;
	return true;
}

static const char *flags_of(const struct usp_focus *focus)
{
	if (focus->has_focus && focus->has_ignore)
		return "--focus and --ignore";
	return focus->has_focus ? "--focus" : "--ignore";
}

void usp_focus_explain(const struct usp_focus *focus, const struct usp_judged *judged,
		       const struct usp_notices *notices)
{
	if (judged->all && !judged->kept)
		usp_notice(notices, "nothing is left: %s kept none of the stacks", flags_of(focus));
	if (!judged->doubtful)
		return;
	const char *fate = "some are kept and some left out";
	if (judged->doubtful_kept == judged->doubtful)
		fate = "they are kept";
	else if (!judged->doubtful_kept)
		fate = "they are left out";
	usp_notice(notices,
		   "%s could not judge %.1f%% of the samples, whose stacks are truncated, guessed or absent: %s",
		   flags_of(focus), 100.0 * judged->doubtful / judged->all, fate);
}
