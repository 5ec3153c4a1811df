/* Copies stacks of a profile into another tree, under other labels. Frames that get one label merge. */
#pragma once

#include "profile/profile.h"

/** Set the first two members, and zero the rest. */
struct usp_graft {
	const struct usp_profile *profile;
	const uint32_t *labels; // By frame. NULL keeps the frames as labels.

	struct usp_placed *placed; // By node of the profile's stacks.
	usp_id_list pending;
};

/** Puts a stack below the node `top`, and returns its leaf. USP_NO_ID when out of memory, or if `top` is. */
uint32_t usp_graft_stack(struct usp_graft *graft, struct usp_tree *tree, uint32_t top, uint32_t stack);

/** Also makes it ready for another tree. */
void usp_graft_deinit(struct usp_graft *graft);
