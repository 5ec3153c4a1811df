/* A profile as a tree of names, as flame graphs and folded stacks show it: the thread's name, then the functions. */
#pragma once

#include "profile/profile.h"

struct usp_flame_name {
	const char *text;
	const struct usp_function *function; // The first of this name; NULL for a thread, or for [truncated].
};

struct usp_flame_sum {
	uint64_t self, total, self_weight, total_weight;
};

/** All zero is empty. */
struct usp_flame {
	struct usp_tree tree;		      // A label is an index of `names`.
	USP_VEC(struct usp_flame_name) names; // They point into the profile.
	USP_VEC(struct usp_flame_sum) sums;   // By node, the root too.
	uint32_t *order;		      // All nodes but the root, each before its children, siblings by name.
	struct usp_interner name_keys;
};

/** Also after a failure, the caller deinitialises *out. */
enum usp_status usp_flame_build(const struct usp_profile *profile, struct usp_flame *out, struct usp_error *err);
void usp_flame_deinit(struct usp_flame *flame);
