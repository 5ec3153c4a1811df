/* pprof's profile.proto, in gzip. Messages that follow each other merge, so each part is written as a Profile of its
 * own. An address is the module's own, as its symbols have it, so that all runs of one build agree; pprof takes that to
 * be so in a mapping that spans all addresses. */
#include "export/formats.h"
#include "export/gzip.h"
#include "export/protobuf.h"
#include "imports/pprof.pb-c.h"

/* A location that has been written. */
struct location {
	uint32_t id, frame_count;
};

struct writer {
	struct usp_profile *profile;
	struct usp_interner strings, function_keys;
	USP_VEC(Usp__Pprof__Mapping) mappings; // By module; the id is 0 in one that is not used.
	struct location *frame_locations;      // By the location's innermost frame.
	uint32_t location_count;
	usp_id_list frames;
	USP_VEC(uint64_t) locations;
	struct usp_buffer out;
};

static void writer_deinit(struct writer *writer)
{
	usp_profile_destroy(writer->profile);
	usp_interner_deinit(&writer->strings);
	usp_interner_deinit(&writer->function_keys);
	usp_vec_deinit(&writer->mappings);
	free(writer->frame_locations);
	usp_vec_deinit(&writer->frames);
	usp_vec_deinit(&writer->locations);
	usp_buffer_deinit(&writer->out);
}

/* Writes one item of a repeated field of the Profile. */
#define PUT_ITEM(writer, field, item)                                  \
	do {                                                           \
		Usp__Pprof__Profile part_ = USP__PPROF__PROFILE__INIT; \
		__auto_type item_ = (item);                            \
		part_.n_##field = 1;                                   \
		part_.field = &item_;                                  \
		usp_protobuf_put(&(writer)->out, &part_.base);         \
	} while (0)

/* Numbers a key from 1. True if it is new. */
static bool number(struct writer *writer, struct usp_interner *keys, const void *key, size_t size, uint64_t *id)
{
	size_t known = keys->keys.count;
	uint32_t index = usp_intern(keys, key, size);
	writer->out.failed |= index == USP_NO_ID;
	*id = (uint64_t)index + 1;
	return index == known;
}

static int64_t string_index(struct writer *writer, const char *text)
{
	uint64_t id;
	if (number(writer, &writer->strings, text, strlen(text), &id)) {
		USP_AUTO_DEINIT(usp_buffer) struct usp_buffer clean = { 0 };
		usp_text_utf8(&clean, text, strlen(text));
		PUT_ITEM(writer, strings, (char *)usp_buffer_string(&clean));
		writer->out.failed |= clean.failed;
	}
	return id - 1;
}

static uint64_t function_id(struct writer *writer, const char *name, const char *file)
{
	Usp__Pprof__Function function = USP__PPROF__FUNCTION__INIT;
	const char *key[] = { name, file };
	if (number(writer, &writer->function_keys, key, sizeof(key), &function.id)) {
		// Without a system name, pprof leaves the name as it is.
		function.name = string_index(writer, name);
		function.file = string_index(writer, file ?: "");
		PUT_ITEM(writer, functions, &function);
	}
	return function.id;
}

static uint64_t note_mapping(struct writer *writer, const struct usp_profile_frame *frame)
{
	const struct usp_function *function = &writer->profile->table.functions.items[frame->function];
	const struct usp_module *module = function->module;
	writer->out.failed |= module && !usp_vec_extend_to(&writer->mappings, module->index + 1);
	if (!module || writer->out.failed)
		return 0;
	Usp__Pprof__Mapping *mapping = &writer->mappings.items[module->index];
	if (!mapping->id) {
		char build_id[USP_BUILD_ID_TEXT_SIZE];
		usp__pprof__mapping__init(mapping);
		mapping->id = module->index + 1;
		mapping->limit = UINT64_MAX;
		mapping->path = string_index(writer, module->path);
		mapping->build_id = string_index(writer, usp_build_id_text(&module->build_id, build_id));
	}
	mapping->has_functions |= function->named;
	mapping->has_inlines |= function->inlined;
	mapping->has_files = mapping->has_lines |= frame->file != NULL;
	return mapping->id;
}

/* `frames` are the calls inlined at one address, and then the function that holds them. */
static uint32_t write_location(struct writer *writer, const uint32_t *frames, size_t count)
{
	Usp__Pprof__Location location = USP__PPROF__LOCATION__INIT;
	location.id = ++writer->location_count;
	Usp__Pprof__Line lines[USP_MAX_NAMES], *pointers[USP_MAX_NAMES];
	location.lines = pointers;
	for (size_t i = 0; i < count; i++) {
		Usp__Pprof__Line line = USP__PPROF__LINE__INIT;
		const struct usp_profile_frame *frame = &writer->profile->table.frames.items[frames[i]];
		const struct usp_function *function = usp_frame_function(&writer->profile->table, frames[i]);
		if (!function->marker) {
			bool is_made_up = function->module && function->module->kind == USP_MODULE_NAMED;
			location.address = is_made_up ? 0 : frame->address;
			location.mapping = note_mapping(writer, frame);
			if (!usp_function_known_name(function) && function->module)
				continue; // A server that has the file can still name it.
		}
		line.function = function_id(writer, function->name, frame->file);
		line.line = frame->line;
		lines[i] = line;
		pointers[location.n_lines++] = &lines[i];
	}
	PUT_ITEM(writer, locations, &location);
	return location.id;
}

static void add_location(struct writer *writer, const uint32_t *frames, size_t count)
{
	struct location *known = &writer->frame_locations[*frames];
	if (known->frame_count != count)
		*known = (struct location){ write_location(writer, frames, count), count };
	writer->locations.items[writer->locations.count++] = known->id;
}

static bool locate_stack(struct writer *writer, const struct usp_bucket *bucket)
{
	const struct usp_profile *profile = writer->profile;
	writer->locations.count = 0;
	if (!usp_profile_stack(profile, bucket->stack, &writer->frames) ||
	    !usp_vec_reserve(&writer->locations, writer->frames.count))
		return false;
	const uint32_t *frames = writer->frames.items;
	for (size_t start = 0, count; start < writer->frames.count; start += count) {
		// The frames of one address are numbered in a row.
		for (count = 1; start + count < writer->frames.count && count < USP_MAX_NAMES; count++)
			if (frames[start + count] != frames[start] + count ||
			    !usp_frame_function(&profile->table, frames[start + count - 1])->inlined)
				break;
		add_location(writer, frames + start, count);
	}
	return true;
}

static void add_label(struct writer *writer, Usp__Pprof__Sample *sample, const char *key, const char *text,
		      int64_t value)
{
	Usp__Pprof__Label *label = sample->labels[sample->n_labels++];
	usp__pprof__label__init(label);
	label->key = string_index(writer, key);
	label->text = string_index(writer, text);
	label->number = value;
}

static void write_sample(struct writer *writer, const struct usp_bucket *bucket)
{
	const struct usp_context *context = &writer->profile->contexts.items[bucket->context];
	writer->out.failed |= !locate_stack(writer, bucket);
	Usp__Pprof__Sample sample = USP__PPROF__SAMPLE__INIT;
	Usp__Pprof__Label labels[4];
	sample.labels = (Usp__Pprof__Label *[]){ &labels[0], &labels[1], &labels[2], &labels[3] };
	sample.n_locations = writer->locations.count;
	sample.locations = writer->locations.items;
	sample.n_values = 2;
	sample.values = (int64_t[]){ bucket->count, bucket->weight };
	if (!usp_context_is_threadless(context))
		add_label(writer, &sample, "thread", usp_context_comm(context), 0);
	if (context->pid > 0)
		add_label(writer, &sample, "pid", "", context->pid);
	if (context->tid > 0)
		add_label(writer, &sample, "tid", "", context->tid);
	if (context->type->off_cpu)
		add_label(writer, &sample, "state", "waiting", 0);
	PUT_ITEM(writer, samples, &sample);
}

/* Servers know processor time as "cpu", and the time that includes waiting as "wall". */
static const char *weight_name(const struct usp_profile *profile)
{
	if (strcmp(profile->unit, "ns") != 0 || usp_profile_imported_type(profile))
		return *profile->event ? profile->event : "events";
	bool waiting = false, running = false;
	USP_FOR_EACH(total, &profile->events) {
		waiting |= total->chosen && total->type->off_cpu;
		running |= total->chosen && !total->type->off_cpu;
	}
	if (!waiting)
		return "cpu";
	return running ? "wall" : "off_cpu";
}

static const char *unit_name(const struct usp_profile *profile)
{
	if (strcmp(profile->unit, "ns") == 0)
		return "nanoseconds";
	return strcmp(profile->unit, "bytes") == 0 ? "bytes" : "count";
}

static void write_head(struct writer *writer, const struct usp_trace *trace)
{
	const struct usp_profile *profile = writer->profile;
	string_index(writer, ""); // It has to come first.
	Usp__Pprof__ValueType count = USP__PPROF__VALUE_TYPE__INIT, weight = count;
	count.type = string_index(writer, "samples");
	count.unit = string_index(writer, "count");
	weight.type = string_index(writer, weight_name(profile));
	weight.unit = string_index(writer, unit_name(profile));

	Usp__Pprof__Profile head = USP__PPROF__PROFILE__INIT;
	head.n_sample_types = 2;
	head.sample_types = (Usp__Pprof__ValueType *[]){ &count, &weight };
	head.period_type = &weight;
	head.period = profile->count ? profile->weight / profile->count : 0;
	head.duration = (uint64_t)profile->last_time - profile->first_time;
	int64_t offset;
	if (usp_trace_wall_offset(trace, &offset))
		head.time = (uint64_t)profile->first_time + offset;
	usp_protobuf_put(&writer->out, &head.base);
}

static void write_mappings(struct writer *writer, bool of_files)
{
	USP_FOR_EACH(mapping, &writer->mappings) {
		if (!mapping->id)
			continue;
		const struct usp_module *module =
			usp_symbolizer_module_at(writer->profile->table.symbolizer, mapping->id - 1);
		bool is_file =
			module->kind == USP_MODULE_ELF || (module->kind == USP_MODULE_NAMED && *module->path != '[');
		if (is_file == of_files)
			PUT_ITEM(writer, mappings, mapping);
	}
}

enum usp_status usp_export_pprof(struct usp_export *job, struct usp_error *err)
{
	USP_AUTO_DEINIT(writer) struct writer writer = { 0 };
	job->profile.detail = USP_DETAIL_ADDRESS;
	USP_TRY(usp_export_profile(job, &writer.profile, err));
	writer.frame_locations = calloc(writer.profile->table.frames.count + 1, sizeof(*writer.frame_locations));
	if (!writer.frame_locations)
		return usp_fail_nomem(err);
	write_head(&writer, job->trace);
	USP_FOR_EACH(bucket, &writer.profile->buckets)
		write_sample(&writer, bucket);
	// pprof takes the first mapping for the program, so the kernel and its like come last.
	write_mappings(&writer, true);
	write_mappings(&writer, false);
	USP_TRY(usp_buffer_gzip(&writer.out, err));
	return usp_buffer_flush(&writer.out, job->file, err);
}
