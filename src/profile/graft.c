#include "profile/graft.h"

uint32_t usp_graft_stack(struct usp_graft *graft, struct usp_tree *tree, uint32_t top, uint32_t stack)
{
	const struct usp_node *nodes = graft->profile->stacks.nodes.items;
	uint64_t key = (uint64_t)top << 32;
	uint32_t node = USP_ROOT;
	graft->pending.count = 0;
	for (; stack != USP_ROOT && !(node = usp_map_get(&graft->placed, key | stack)); stack = nodes[stack].parent)
		if (!usp_vec_push(&graft->pending, stack))
			return USP_NO_ID;
	node = node ?: top;
	while (graft->pending.count) {
		stack = graft->pending.items[--graft->pending.count];
		uint32_t frame = nodes[stack].label;
		node = usp_tree_child(tree, node, graft->labels ? graft->labels[frame] : frame);
		if (node == USP_NO_ID || !usp_map_set(&graft->placed, key | stack, node))
			return USP_NO_ID;
	}
	return node;
}

void usp_graft_deinit(struct usp_graft *graft)
{
	usp_map_deinit(&graft->placed);
	usp_vec_deinit(&graft->pending);
}
