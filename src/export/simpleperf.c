/* The stream that Android Studio opens: a header, then records that each follow their size, then a size of 0. */
#include <endian.h>

#include "export/formats.h"
#include "export/protobuf.h"
#include "export/simpleperf_report.pb-c.h"

enum {
	INTERPRETED = 1,
	COMPILED_AT_RUN_TIME = 2
};

struct file {
	const char *path;
	USP_VEC(char *) symbols;
};

struct writer {
	struct usp_activity activity;
	struct usp_arena arena;
	struct usp_interner file_keys;
	USP_VEC(struct file) files;
	Usp__Report__Frame *frames; // As in the profile.
	uint32_t *event_indexes;    // By name_id.
	USP_VEC(Usp__Report__Frame *) stack;
	struct usp_buffer out;
};

static void writer_deinit(struct writer *writer)
{
	usp_activity_deinit(&writer->activity);
	usp_arena_deinit(&writer->arena);
	usp_interner_deinit(&writer->file_keys);
	USP_FOR_EACH(file, &writer->files)
		usp_vec_deinit(&file->symbols);
	usp_vec_deinit(&writer->files);
	usp_vec_deinit(&writer->stack);
	usp_buffer_deinit(&writer->out);
}

#define PUT_RECORD(writer, field, message)                                                               \
	do {                                                                                             \
		Usp__Report__Record record_ = USP__REPORT__RECORD__INIT;                                 \
		record_.field = (message);                                                               \
		usp_buffer_u32(&(writer)->out, htole32(usp__report__record__get_packed_size(&record_))); \
		usp_protobuf_put(&(writer)->out, &record_.base);                                         \
	} while (0)

static char *text(struct writer *writer, const char *original)
{
	char *copy = usp_protobuf_text(&writer->arena, original);
	writer->out.failed |= !copy;
	return copy ?: "";
}

/* Fills in all of a frame but its address. */
static bool place_function(struct writer *writer, const struct usp_function *function, Usp__Report__Frame *out)
{
	const struct usp_module *module = function->module;
	const char *path = module ? module->path : "unknown";
	usp__report__frame__init(out);
	out->file = usp_intern(&writer->file_keys, path, strlen(path));
	if (out->file == USP_NO_ID ||
	    (out->file == writer->files.count && !usp_vec_push(&writer->files, (struct file){ .path = path })))
		return false;
	struct file *file = &writer->files.items[out->file];
	out->symbol = function->named ? (int32_t)file->symbols.count : -1;
	if (function->jit)
		out->execution = COMPILED_AT_RUN_TIME;
	else if (usp_function_is_dex(function))
		out->execution = INTERPRETED;
	out->has_execution = out->execution != 0;
	return !function->named || usp_vec_push(&file->symbols, text(writer, function->name));
}

static bool place_frames(struct writer *writer)
{
	const struct usp_frame_table *table = &writer->activity.profile->table;
	Usp__Report__Frame *functions = usp_arena_alloc(&writer->arena, table->functions.count + 1, sizeof(*functions));
	writer->frames = usp_arena_alloc(&writer->arena, table->frames.count + 1, sizeof(*writer->frames));
	if (!functions || !writer->frames)
		return false;
	for (size_t i = 0; i < table->functions.count; i++)
		if (!place_function(writer, &table->functions.items[i], &functions[i]))
			return false;
	for (size_t i = 0; i < table->frames.count; i++) {
		writer->frames[i] = functions[table->frames.items[i].function];
		writer->frames[i].address = table->frames.items[i].address;
	}
	return true;
}

/* Android Studio takes the thread that is named as the package for the main one. */
static const char *package_name(const struct usp_activity *activity)
{
	USP_FOR_EACH(thread, &activity->threads)
		if (thread->pid > 0 && thread->pid == thread->tid && thread->comm)
			return thread->comm;
	return "";
}

static bool write_meta(struct writer *writer)
{
	const struct usp_profile *profile = writer->activity.profile;
	Usp__Report__Meta meta = USP__REPORT__META__INIT;
	meta.events = usp_arena_alloc(&writer->arena, profile->events.count + 1, sizeof(*meta.events));
	writer->event_indexes = usp_arena_alloc(&writer->arena, profile->events.count + 1, sizeof(uint32_t));
	if (!meta.events || !writer->event_indexes)
		return false;
	USP_FOR_EACH(total, &profile->events) {
		if (!total->chosen)
			continue;
		writer->event_indexes[total->type->name_id] = meta.n_events;
		meta.events[meta.n_events++] = text(writer, total->type->name);
	}
	meta.package_name = text(writer, package_name(&writer->activity));
	PUT_RECORD(writer, meta, &meta);
	return true;
}

static void write_sample(struct writer *writer, const struct usp_timed_sample *timed)
{
	const struct usp_activity *activity = &writer->activity;
	const struct usp_bucket *bucket = &activity->profile->buckets.items[timed->bucket];
	const struct usp_node *nodes = activity->profile->stacks.nodes.items;
	writer->stack.count = 0;
	for (uint32_t node = bucket->stack; node != USP_ROOT; node = nodes[node].parent)
		writer->out.failed |= !usp_vec_push(&writer->stack, &writer->frames[nodes[node].label]);
	Usp__Report__Sample sample = USP__REPORT__SAMPLE__INIT;
	sample.time = timed->time;
	sample.tid = usp_thread_number(activity, activity->context_threads[bucket->context]);
	sample.n_frames = writer->stack.count;
	sample.frames = writer->stack.items;
	sample.weight = timed->weight;
	sample.event = writer->event_indexes[activity->profile->contexts.items[bucket->context].type->name_id];
	PUT_RECORD(writer, sample, &sample);
}

static void write_tables(struct writer *writer)
{
	const struct usp_activity *activity = &writer->activity;
	Usp__Report__Lost lost = USP__REPORT__LOST__INIT;
	lost.samples = activity->profile->count;
	lost.lost = activity->profile->lost;
	PUT_RECORD(writer, lost, &lost);
	for (size_t i = 0; i < writer->files.count; i++) {
		Usp__Report__File file = USP__REPORT__FILE__INIT;
		file.id = i;
		file.path = text(writer, writer->files.items[i].path);
		file.n_symbols = writer->files.items[i].symbols.count;
		file.symbols = writer->files.items[i].symbols.items;
		PUT_RECORD(writer, file, &file);
	}
	for (size_t i = 0; i < activity->threads.count; i++) {
		Usp__Report__Thread thread = USP__REPORT__THREAD__INIT;
		thread.tid = usp_thread_number(activity, i);
		thread.pid = USP_MAX(activity->threads.items[i].pid, 0);
		thread.name = text(writer, activity->threads.items[i].comm ?: "[unknown]");
		PUT_RECORD(writer, thread, &thread);
	}
}

enum usp_status usp_export_simpleperf(struct usp_export *job, struct usp_error *err)
{
	static const char header[12] = "SIMPLEPERF\1"; // The version is a 16-bit number.
	USP_AUTO_DEINIT(writer) struct writer writer = { 0 };
	struct usp_activity_options options = { .profile = job->profile };
	options.profile.detail = USP_DETAIL_ADDRESS;
	USP_TRY(usp_export_activity(job, options, &writer.activity, err));
	usp_buffer_append(&writer.out, header, sizeof(header));
	if (!place_frames(&writer) || !write_meta(&writer))
		return usp_fail_nomem(err);
	USP_FOR_EACH(sample, &writer.activity.profile->samples) {
		write_sample(&writer, sample);
		USP_TRY(usp_buffer_flush_if_full(&writer.out, job->file, err));
	}
	write_tables(&writer);
	usp_buffer_u32(&writer.out, 0);
	return usp_buffer_flush(&writer.out, job->file, err);
}
