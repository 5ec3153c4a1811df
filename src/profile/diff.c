#include "profile/diff.h"

#include "profile/graft.h"

/* The length of a name without what differs between builds: the marks of a compiler's clones, and Rust's hash. */
static size_t stable_length(const char *name)
{
	static const char *const marks[] = { " [clone ", ".isra.",     ".constprop.", ".part.",
					     ".llvm.",	 ".lto_priv.", ".__uniq." };
	size_t length = strlen(name);
	for (size_t i = 0; i < USP_COUNT(marks); i++) {
		const char *mark = strstr(name, marks[i]);
		if (mark && (*mark == ' ' || strspn(mark + strlen(marks[i]), "0123456789")))
			length = USP_MIN(length, (size_t)(mark - name));
	}
	if (length > 5 && memcmp(name + length - 5, ".cold", 5) == 0)
		length -= 5;
	if (length > 19 && usp_starts_with(name + length - 19, "::h") &&
	    strspn(name + length - 16, "0123456789abcdef") == 16)
		length -= 19;
	return length;
}

static uint32_t intern_name(struct usp_flame *flame, const char *name, const struct usp_function *function)
{
	uint32_t id = usp_intern(&flame->name_keys, name, stable_length(name));
	if (id == flame->names.count &&
	    !usp_vec_push(&flame->names, (struct usp_flame_name){ flame->name_keys.keys.items[id].data, function }))
		return USP_NO_ID;
	return id;
}

static bool add_profile(struct usp_diff *diff, const struct usp_profile *profile)
{
	struct usp_flame *flame = &diff->flame;
	USP_AUTO_FREE uint32_t *labels = calloc(profile->table.frames.count + 1, sizeof(*labels));
	uint32_t truncated = intern_name(flame, USP_TRUNCATED_NAME, NULL);
	if (!labels || truncated == USP_NO_ID)
		return false;
	for (size_t i = 0; i < profile->table.frames.count; i++) {
		const struct usp_function *function = usp_frame_function(&profile->table, i);
		if ((labels[i] = intern_name(flame, function->name, function)) == USP_NO_ID)
			return false;
	}
	USP_AUTO_DEINIT(usp_graft) struct usp_graft graft = { .profile = profile, .labels = labels };
	USP_FOR_EACH(bucket, &profile->buckets) {
		bool cut = usp_context_truncated(&profile->contexts.items[bucket->context]);
		uint32_t top = cut ? usp_tree_child(&flame->tree, USP_ROOT, truncated) : USP_ROOT;
		uint32_t node = usp_graft_stack(&graft, &flame->tree, top, bucket->stack);
		if (node == USP_NO_ID || !usp_vec_extend_to(&flame->sums, flame->tree.nodes.count) ||
		    !usp_vec_extend_to(&diff->earlier_sums, flame->tree.nodes.count))
			return false;
		struct usp_flame_sum *sum =
			&(profile == diff->before ? diff->earlier_sums.items : flame->sums.items)[node];
		sum->total = sum->self += bucket->count;
		sum->total_weight = sum->self_weight += bucket->weight;
	}
	return true;
}

static void sum_upwards(const struct usp_flame *flame, struct usp_flame_sum *sums)
{
	for (size_t node = flame->sums.count - 1; node > 0; node--) {
		sums[flame->tree.nodes.items[node].parent].total += sums[node].total;
		sums[flame->tree.nodes.items[node].parent].total_weight += sums[node].total_weight;
	}
}

/* The number of samples is taken for a Poisson variable, whose variance is its mean. */
static double variance(struct usp_diff_sum sum, double scale)
{
	double weight = scale * sum.weight;
	return sum.count ? weight * weight / sum.count : 0;
}

static void judge(const struct usp_diff *diff, struct usp_change *change)
{
	double growth = diff->scale * change->after.weight - change->before.weight;
	change->percent = 100 * growth / USP_MAX(diff->before->weight, 1);
	change->noise =
		growth * growth <= diff->margin * (variance(change->before, 1) + variance(change->after, diff->scale));
}

struct usp_change usp_diff_node_change(const struct usp_diff *diff, uint32_t node)
{
	const struct usp_flame_sum *before = &diff->earlier_sums.items[node], *after = &diff->flame.sums.items[node];
	struct usp_change change = { .before = { before->total, before->total_weight },
				     .after = { after->total, after->total_weight } };
	judge(diff, &change);
	return change;
}

static void add_to_row(struct usp_diff_sum *self, struct usp_diff_sum *total, const struct usp_flame_sum *sum,
		       bool outermost)
{
	self->count += sum->self;
	self->weight += sum->self_weight;
	total->count += outermost ? sum->total : 0;
	total->weight += outermost ? sum->total_weight : 0;
}

/* A function's total takes only its outermost calls, so that recursion counts once. */
static bool sum_functions(struct usp_diff *diff)
{
	const struct usp_flame *flame = &diff->flame;
	const struct usp_node *nodes = flame->tree.nodes.items;
	USP_AUTO_FREE uint32_t *open_calls = calloc(flame->names.count, sizeof(*open_calls));
	if (!open_calls || !usp_vec_extend_to(&diff->rows, flame->names.count))
		return false;
	for (uint32_t i = 0, last = USP_ROOT; i + 1 < flame->sums.count; last = flame->order[i++]) {
		uint32_t node = flame->order[i];
		for (; last != nodes[node].parent; last = nodes[last].parent)
			open_calls[nodes[last].label]--;
		bool outermost = open_calls[nodes[node].label]++ == 0;
		struct usp_diff_row *row = &diff->rows.items[nodes[node].label];
		row->name = &flame->names.items[nodes[node].label];
		add_to_row(&row->self.before, &row->total.before, &diff->earlier_sums.items[node], outermost);
		add_to_row(&row->self.after, &row->total.after, &flame->sums.items[node], outermost);
	}
	size_t kept = 0;
	USP_FOR_EACH(row, &diff->rows)
		if (row->name)
			diff->rows.items[kept++] = *row;
	diff->rows.count = kept;
	return true;
}

static int compare_changes(const struct usp_change *a, const struct usp_change *b)
{
	return USP_COMPARE(b->percent * b->percent, a->percent * a->percent);
}

static int compare_rows(const void *left, const void *right)
{
	const struct usp_diff_row *a = left, *b = right;
	int order = USP_COMPARE(a->self.noise, b->self.noise) ?: USP_COMPARE(a->total.noise, b->total.noise);
	if (!order)
		order = a->self.noise && !a->total.noise ? compare_changes(&a->total, &b->total)
							 : compare_changes(&a->self, &b->self);
	return order ?: strcmp(a->name->text, b->name->text);
}

static int compare_nodes(uint32_t a, uint32_t b, void *context)
{
	const struct usp_flame *flame = context;
	const struct usp_flame_name *names = flame->names.items;
	return strcmp(names[flame->tree.nodes.items[a].label].text, names[flame->tree.nodes.items[b].label].text);
}

/* Three standard deviations or, among many functions, what keeps the odds of any false alarm under 1 in 20: the square
 * of that is 2 ln(20 n). */
static double noise_margin(size_t functions)
{
	const double ln_2 = 0.693;
	return USP_MAX(9, 2 * ln_2 * (64 - __builtin_clzll(20 * functions + 1)));
}

enum usp_status usp_diff_build(const struct usp_profile *before, const struct usp_profile *after, bool relative,
			       struct usp_diff *out, struct usp_error *err)
{
	*out = (struct usp_diff){ .before = before, .after = after, .scale = 1 };
	if (!before->count || !after->count)
		return usp_fail(err, USP_E_UNSUPPORTED, "the %s profile has no samples to compare",
				before->count ? "second" : "first");
	if (strcmp(before->unit, after->unit) != 0 ||
	    (strcmp(before->unit, "events") == 0 && strcmp(before->event, after->event) != 0))
		return usp_fail(
			err, USP_E_UNSUPPORTED,
			"%s cannot be compared with %s: --event picks one that both have, or --weight samples counts",
			before->event, after->event);
	if (relative && after->weight)
		out->scale = (double)before->weight / after->weight;
	struct usp_flame *flame = &out->flame;
	if (!usp_vec_extend_to(&flame->sums, 1) || !usp_vec_extend_to(&out->earlier_sums, 1) ||
	    !add_profile(out, after) || !add_profile(out, before))
		return usp_fail_nomem(err);
	sum_upwards(flame, flame->sums.items);
	sum_upwards(flame, out->earlier_sums.items);
	flame->order = usp_tree_preorder(&flame->tree, compare_nodes, flame);
	if (!flame->order || !sum_functions(out))
		return usp_fail_nomem(err);
	out->margin = noise_margin(out->rows.count);
	out->whole = usp_diff_node_change(out, USP_ROOT);
	USP_FOR_EACH(row, &out->rows) {
		judge(out, &row->self);
		judge(out, &row->total);
	}
	usp_vec_sort(&out->rows, compare_rows);
	return USP_OK;
}

double usp_diff_worst(const struct usp_diff *diff, const char **name)
{
	double worst = diff->whole.noise ? 0 : USP_MAX(diff->whole.percent, 0);
	*name = NULL;
	USP_FOR_EACH(row, &diff->rows) {
		double growth =
			USP_MAX(row->self.noise ? 0 : row->self.percent, row->total.noise ? 0 : row->total.percent);
		if (growth > worst) {
			worst = growth;
			*name = row->name->text;
		}
	}
	return worst;
}

void usp_diff_deinit(struct usp_diff *diff)
{
	usp_vec_deinit(&diff->rows);
	usp_flame_deinit(&diff->flame);
	usp_vec_deinit(&diff->earlier_sums);
}
