#include "profile/flame.h"

#include "profile/graft.h"

static uint32_t intern_name(struct usp_flame *flame, const char *text, const struct usp_function *function)
{
	uint32_t id = usp_intern(&flame->name_keys, text, strlen(text));
	if (id == flame->names.count && !usp_vec_push(&flame->names, (struct usp_flame_name){ text, function }))
		return USP_NO_ID;
	return id;
}

static uint32_t named_child(struct usp_flame *flame, uint32_t parent, const char *text)
{
	uint32_t name = intern_name(flame, text, NULL);
	return name == USP_NO_ID ? name : usp_tree_child(&flame->tree, parent, name);
}

static bool add_buckets(struct usp_flame *flame, const struct usp_profile *profile)
{
	const struct usp_frame_table *table = &profile->table;
	USP_AUTO_FREE uint32_t *names = calloc(table->frames.count + 1, sizeof(*names));
	if (!names)
		return false;
	for (size_t frame = 0; frame < table->frames.count; frame++) {
		const struct usp_function *function = usp_frame_function(table, frame);
		names[frame] = intern_name(flame, function->name, function);
		if (names[frame] == USP_NO_ID)
			return false;
	}
	USP_AUTO_DEINIT(usp_graft) struct usp_graft graft = { .profile = profile, .labels = names };
	USP_FOR_EACH(bucket, &profile->buckets) {
		const struct usp_context *context = &profile->contexts.items[bucket->context];
		uint32_t top = named_child(flame, USP_ROOT, usp_context_comm(context));
		if (usp_context_truncated(context))
			top = named_child(flame, top, USP_TRUNCATED_NAME);
		uint32_t node = usp_graft_stack(&graft, &flame->tree, top, bucket->stack);
		if (node == USP_NO_ID || !usp_vec_extend_to(&flame->sums, flame->tree.nodes.count))
			return false;
		flame->sums.items[node].self += bucket->count;
		flame->sums.items[node].self_weight += bucket->weight;
	}
	return true;
}

static int compare_names(uint32_t a, uint32_t b, void *context)
{
	const struct usp_flame *flame = context;
	const struct usp_node *nodes = flame->tree.nodes.items;
	return strcmp(flame->names.items[nodes[a].label].text, flame->names.items[nodes[b].label].text);
}

enum usp_status usp_flame_build(const struct usp_profile *profile, struct usp_flame *out, struct usp_error *err)
{
	*out = (struct usp_flame){ 0 };
	if (!usp_vec_extend_to(&out->sums, 1) || !add_buckets(out, profile))
		return usp_fail_nomem(err);
	for (size_t node = out->sums.count - 1; node > 0; node--) {
		struct usp_flame_sum *sum = &out->sums.items[node],
				     *parent = &out->sums.items[out->tree.nodes.items[node].parent];
		sum->total += sum->self;
		sum->total_weight += sum->self_weight;
		parent->total += sum->total;
		parent->total_weight += sum->total_weight;
	}
	out->order = usp_tree_preorder(&out->tree, compare_names, out);
	return out->order ? USP_OK : usp_fail_nomem(err);
}

void usp_flame_deinit(struct usp_flame *flame)
{
	usp_tree_deinit(&flame->tree);
	usp_vec_deinit(&flame->names);
	usp_vec_deinit(&flame->sums);
	free(flame->order);
	usp_interner_deinit(&flame->name_keys);
}
