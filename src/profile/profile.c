#include "profile/profile.h"

#include <strings.h>

#include "trace/selector.h"
#include "trace/timeline.h"

enum weight_kind {
	WEIGHT_PERIOD,
	WEIGHT_SAMPLES,
	WEIGHT_TIME,
	WEIGHT_FIELD
};

struct step {
	uint32_t frame, node;
};

struct builder {
	struct usp_profile *profile;
	const struct usp_profile_options *options;
	enum weight_kind weight;
	struct usp_selector *weight_field, *fields[USP_MAX_PROFILE_FIELDS];
	struct usp_interner context_keys;
	struct usp_map bucket_keys; // Context and stack to one more than the bucket.
	struct usp_buffer text;
	uint32_t last_context;
	usp_id_list frames;
	USP_VEC(struct step) path; // The last stack, from its root.
	uint64_t untimed;	   // Events that the weight `time` does not fit.
};

static void builder_deinit(struct builder *builder)
{
	usp_selector_destroy(builder->weight_field);
	for (size_t i = 0; i < USP_MAX_PROFILE_FIELDS; i++)
		usp_selector_destroy(builder->fields[i]);
	usp_interner_deinit(&builder->context_keys);
	usp_map_deinit(&builder->bucket_keys);
	usp_buffer_deinit(&builder->text);
	usp_vec_deinit(&builder->frames);
	usp_vec_deinit(&builder->path);
}

static enum weight_kind weight_named(const char *name)
{
	static const char *const names[] = {
		[WEIGHT_PERIOD] = "period", [WEIGHT_SAMPLES] = "samples", [WEIGHT_TIME] = "time"
	};
	for (size_t kind = 0; kind < USP_COUNT(names); kind++)
		if (strcasecmp(name, names[kind]) == 0)
			return kind;
	return WEIGHT_FIELD;
}

static enum usp_status prepare(struct builder *builder, const struct usp_catalog *catalog, struct usp_error *err)
{
	const struct usp_profile_options *options = builder->options;
	builder->weight = options->weight ? weight_named(options->weight) : WEIGHT_PERIOD;
	if (builder->weight == WEIGHT_FIELD)
		USP_TRY(usp_selector_create(catalog, options->weight, &builder->weight_field, err));
	for (size_t i = 0; i < USP_MAX_PROFILE_FIELDS && options->fields[i]; i++)
		USP_TRY(usp_selector_create(catalog, options->fields[i], &builder->fields[i], err));
	return usp_frame_table_filter(&builder->profile->table, options->focus, options->ignore, err);
}

static const struct usp_event_type *summed_type(const struct usp_event *event)
{
	return event->type->summed_as ?: event->type;
}

/* False if the event has no such weight. */
static bool weigh(struct builder *builder, const struct usp_event *event, uint64_t *out)
{
	*out = builder->weight != WEIGHT_SAMPLES && (event->has & USP_HAS_PERIOD) ? event->period : 1;
	if (builder->weight == WEIGHT_TIME && strcmp(event->type->unit, "ns") != 0) {
		builder->untimed++;
		return false;
	}
	if (builder->weight != WEIGHT_FIELD)
		return true;
	int64_t value;
	if (!usp_selector_integer(builder->weight_field, event, &value))
		return false;
	*out = USP_MAX(value, 0);
	return true;
}

static uint32_t intern_context(struct builder *builder, const struct usp_event *event, struct usp_event_total *total)
{
	struct usp_profile *profile = builder->profile;
	struct usp_context context = { .type = summed_type(event),
				       .comm = event->comm,
				       .pid = event->has & USP_HAS_PID ? event->pid : -1,
				       .tid = event->has & USP_HAS_TID ? event->tid : -1,
				       .cpu = builder->options->by_cpu && (event->has & USP_HAS_CPU) ? event->cpu
												     : -1 };
	for (size_t i = 0; i < USP_MAX_PROFILE_FIELDS && builder->fields[i]; i++) {
		builder->text.count = 0;
		if (!usp_selector_text(builder->fields[i], event, &builder->text))
			continue;
		context.fields[i] = usp_intern_string(&profile->table.strings, usp_buffer_string(&builder->text));
		if (!context.fields[i] || builder->text.failed)
			return USP_NO_ID;
		total->has_fields = true;
	}
	if (profile->contexts.count &&
	    !memcmp(&context, &profile->contexts.items[builder->last_context], sizeof(context)))
		return builder->last_context;
	uint32_t id = usp_intern(&builder->context_keys, &context, sizeof(context));
	if (id == profile->contexts.count && !usp_vec_push(&profile->contexts, context))
		return USP_NO_ID;
	return builder->last_context = id;
}

/* Most of a stack is as in the one before, and that part needs no lookup. */
static uint32_t intern_stack(struct builder *builder)
{
	size_t count = builder->frames.count, depth = 0;
	const uint32_t *frames = builder->frames.items;
	size_t known = USP_MIN(builder->path.count, count);
	while (depth < known && builder->path.items[depth].frame == frames[count - 1 - depth])
		depth++;
	builder->path.count = depth;
	uint32_t node = depth ? builder->path.items[depth - 1].node : USP_ROOT;
	for (; depth < count; depth++) {
		uint32_t frame = frames[count - 1 - depth];
		node = usp_tree_child(&builder->profile->stacks, node, frame);
		if (!usp_vec_push(&builder->path, (struct step){ frame, node }))
			return USP_NO_ID;
	}
	return node;
}

static uint32_t find_bucket(struct builder *builder, struct usp_bucket empty)
{
	struct usp_profile *profile = builder->profile;
	uint64_t key = (uint64_t)empty.context << 32 | empty.stack, found = usp_map_get(&builder->bucket_keys, key);
	if (found)
		return found - 1;
	bool added = usp_vec_push(&profile->buckets, empty) &&
		     usp_map_set(&builder->bucket_keys, key, profile->buckets.count);
	return added ? profile->buckets.count - 1 : USP_NO_ID;
}

static void add_to_total(struct usp_event_total *total, const struct usp_stack *stack, uint64_t weight)
{
	total->lightest = total->count ? USP_MIN(total->lightest, weight) : weight;
	total->heaviest = USP_MAX(total->heaviest, weight);
	total->count++;
	total->weight += weight;
	total->marker_weights[usp_stack_stand_in(stack)] += weight;
	if (stack->guess_count)
		total->marker_weights[USP_MARKER_GUESSED] += weight;
	if (usp_is_truncated(stack->end))
		total->marker_weights[USP_MARKER_TRUNCATED] += weight;
}

static bool add_event(struct builder *builder, const struct usp_event *event)
{
	struct usp_profile *profile = builder->profile;
	uint64_t weight;
	struct usp_verdict verdict;
	if (!weigh(builder, event, &weight))
		return true;
	if (!usp_frame_table_name(&profile->table, &event->stack, &builder->frames, &verdict) ||
	    !usp_vec_extend_to(&profile->events, summed_type(event)->name_id + 1))
		return false;
	struct usp_event_total *total = &profile->events.items[summed_type(event)->name_id];
	// Even if --focus leaves none of them: it must not change which event a profile is of.
	total->type = total->type ?: summed_type(event);
	total->has_stacks |= event->stack.count > 0;
	usp_judged_add(&total->judged, verdict, weight);
	if (!verdict.kept)
		return true;
	add_to_total(total, &event->stack, weight);

	struct usp_bucket bucket = { .context = intern_context(builder, event, total), .stack = intern_stack(builder) };
	if (bucket.context == USP_NO_ID || bucket.stack == USP_NO_ID ||
	    !usp_stack_health_add(&total->health, &event->stack, event->type->off_cpu))
		return false;
	uint32_t index = find_bucket(builder, bucket);
	if (index == USP_NO_ID)
		return false;
	profile->buckets.items[index].count++;
	profile->buckets.items[index].weight += weight;
	return !builder->options->timeline ||
	       usp_vec_push(&profile->samples, (struct usp_timed_sample){ event->time, weight, index });
}

/* What makes an event the profile's own, in order: it has the fields that were asked for, it is sampled, it has stacks,
 * and it is of running rather than waiting. */
static int merit(const struct usp_event_total *total)
{
	return total->has_fields << 3 | total->type->sampled << 2 | total->has_stacks << 1 | !total->type->off_cpu;
}

static enum usp_status choose_events(struct builder *builder, struct usp_error *err)
{
	struct usp_profile *profile = builder->profile;
	struct usp_event_total *first = NULL;
	USP_FOR_EACH(total, &profile->events)
		if (total->type && (!first || merit(total) > merit(first)))
			first = total;
	if (!first && builder->untimed)
		return usp_fail(err, USP_E_INVALID,
				"--weight time needs samples of a clock, such as cpu-clock, and there are none");
	profile->event = profile->unit = "";
	if (!first)
		return USP_OK;
	builder->text.count = 0;
	USP_FOR_EACH(total, &profile->events) {
		total->chosen =
			total == first || (total->type && total->type->off_cpu && builder->weight == WEIGHT_TIME);
		if (!total->chosen)
			continue;
		usp_buffer_printf(&builder->text, "%s%s", builder->text.count ? " + " : "", total->type->name);
		if (total->count && (!profile->count || total->lightest < profile->lightest))
			profile->lightest = total->lightest;
		profile->heaviest = USP_MAX(profile->heaviest, total->heaviest);
		profile->count += total->count;
		profile->weight += total->weight;
	}
	const char *unit = builder->weight == WEIGHT_FIELD ? builder->options->weight : first->type->unit;
	profile->event = usp_intern_string(&profile->table.strings, usp_buffer_string(&builder->text));
	profile->unit =
		usp_intern_string(&profile->table.strings, builder->weight == WEIGHT_SAMPLES ? "samples" : unit);
	return profile->event && profile->unit && !builder->text.failed ? USP_OK : usp_fail_nomem(err);
}

bool usp_profile_drop_other_events(struct usp_profile *profile)
{
	USP_AUTO_FREE uint32_t *moved_to = calloc(profile->buckets.count + 1, sizeof(*moved_to));
	if (!moved_to)
		return false;
	size_t kept = 0;
	USP_FOR_EACH(bucket, &profile->buckets) {
		bool chosen = profile->events.items[profile->contexts.items[bucket->context].type->name_id].chosen;
		moved_to[bucket - profile->buckets.items] = chosen ? kept : USP_NO_ID;
		if (chosen)
			profile->buckets.items[kept++] = *bucket;
	}
	profile->buckets.count = kept;
	kept = 0;
	USP_FOR_EACH(sample, &profile->samples) {
		sample->bucket = moved_to[sample->bucket];
		if (sample->bucket != USP_NO_ID)
			profile->samples.items[kept++] = *sample;
	}
	profile->samples.count = kept;
	return true;
}

static enum usp_status read_events(struct builder *builder, struct usp_trace *trace, struct usp_error *err)
{
	struct usp_profile *profile = builder->profile;
	const struct usp_profile_options *options = builder->options;
	for (bool first = true;; first = false) {
		const struct usp_event *event;
		USP_TRY(usp_trace_next(trace, &event, err));
		if (!event)
			return USP_OK;
		profile->first_time = first ? event->time : profile->first_time;
		profile->last_time = event->time;
		if (options->observe)
			USP_TRY(options->observe(options->context, event, err));
		if (!add_event(builder, event))
			return usp_fail_nomem(err);
	}
}

static uint64_t sum_of_fact(const struct usp_trace *trace, const char *key)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < usp_trace_source_count(trace); i++)
		sum += strtoull(usp_source_fact(usp_trace_source_facts(trace, i), key) ?: "0", NULL, 10);
	return sum;
}

enum usp_status usp_profile_create(struct usp_trace *trace, struct usp_symbolizer *symbolizer,
				   const struct usp_profile_options *options, struct usp_profile **out,
				   struct usp_error *err)
{
	USP_AUTO(usp_profile) struct usp_profile *profile = calloc(1, sizeof(*profile));
	if (!profile)
		return usp_fail_nomem(err);
	profile->table = (struct usp_frame_table){ .symbolizer = symbolizer, .detail = options->detail };
	USP_AUTO_DEINIT(builder) struct builder builder = { .profile = profile, .options = options };
	USP_TRY(prepare(&builder, usp_trace_catalog(trace), err));
	USP_TRY(read_events(&builder, trace, err));
	USP_TRY(choose_events(&builder, err));
	if (!options->all_events && !usp_profile_drop_other_events(profile))
		return usp_fail_nomem(err);
	profile->lost = usp_trace_lost(trace);
	profile->cpu_time = sum_of_fact(trace, USP_FACT_CPU_TIME);
	profile->unseen_kernel_time = sum_of_fact(trace, USP_FACT_KERNEL_TIME);
	profile->paused_time = sum_of_fact(trace, USP_FACT_PAUSED_TIME);
	*out = USP_MOVE(profile);
	return USP_OK;
}

void usp_profile_destroy(struct usp_profile *profile)
{
	if (!profile)
		return;
	usp_frame_table_deinit(&profile->table);
	usp_tree_deinit(&profile->stacks);
	usp_vec_deinit(&profile->contexts);
	usp_vec_deinit(&profile->buckets);
	usp_vec_deinit(&profile->samples);
	USP_FOR_EACH(total, &profile->events)
		usp_stack_health_deinit(&total->health);
	usp_vec_deinit(&profile->events);
	free(profile);
}

bool usp_profile_stack(const struct usp_profile *profile, uint32_t stack, usp_id_list *out)
{
	out->count = 0;
	for (; stack != USP_ROOT; stack = profile->stacks.nodes.items[stack].parent)
		if (!usp_vec_push(out, profile->stacks.nodes.items[stack].label))
			return false;
	return true;
}
