/* What changed between two profiles. Functions are matched by name, less the suffixes that compilers add. */
#pragma once

#include "profile/flame.h"

struct usp_diff_sum {
	uint64_t count, weight;
};

struct usp_change {
	struct usp_diff_sum before, after;
	double percent; // The growth, as a share of all of the earlier profile.
	bool noise;	// Sampling alone could have made it.
};

struct usp_diff_row {
	const struct usp_flame_name *name;
	struct usp_change self, total;
};

/** What a profile lacks of the run that it was recorded from. */
struct usp_diff_loss {
	double share; // Of its events, from 0 to 1.
	bool unknown; // It lacks more, which nobody counted: the input is cut short, or lacks whole packets.
};

/** All zero is empty. It points into the profiles. */
struct usp_diff {
	const struct usp_profile *before, *after;
	double scale;			// What the later profile's weights are multiplied by.
	double margin;			// The square of how many standard deviations are still noise.
	double mean_samples[2];		// What one sample weighs in the earlier and the later profile.
	struct usp_diff_loss losses[2]; // Of the earlier and the later profile. The caller sets them.
	struct usp_change whole;
	USP_VEC(struct usp_diff_row) rows; // The changes that are no noise first, and then by their size.

	struct usp_flame flame; // The stacks of both, without their threads, and with the sums of the later.
	usp_cost_list earlier_sums;
};

/** With `relative`, the later profile is scaled to the weight of the earlier. Also after a failure, the caller
 *  deinitialises *out. */
enum usp_status usp_diff_build(const struct usp_profile *before, const struct usp_profile *after, bool relative,
			       struct usp_diff *out, struct usp_error *err);
void usp_diff_deinit(struct usp_diff *diff);

/** Of a profile whose trace has been read. */
struct usp_diff_loss usp_diff_loss_of(const struct usp_profile *profile, const struct usp_trace *trace);

/** Whether so much is missing that no comparison with the profile shows that all is well. */
bool usp_diff_loss_is_large(struct usp_diff_loss loss);

enum usp_diff_verdict {
	USP_DIFF_PASSED,
	USP_DIFF_REGRESSED,
	USP_DIFF_CANNOT_TELL,
};

/** Whether usp_diff_worst is above `percent`, whatever the lost samples were of. */
enum usp_diff_verdict usp_diff_verdict(const struct usp_diff *diff, double percent);

/** Of a node of the flame graph, with all that it calls. */
struct usp_change usp_diff_node_change(const struct usp_diff *diff, uint32_t node);

/** The greatest growth that is no noise, of the whole or of a function, in itself or in total; 0 if there is none.
 *  *name becomes the function's, or NULL for the whole. */
double usp_diff_worst(const struct usp_diff *diff, const char **name);
