/* speedscope's own format: a sampled profile for each thread, in time order. */
#include "export/formats.h"
#include "export/json_stream.h"

struct writer {
	struct usp_activity activity;
	usp_id_list frames;
	struct usp_buffer out;
};

static void writer_deinit(struct writer *writer)
{
	usp_activity_deinit(&writer->activity);
	usp_vec_deinit(&writer->frames);
	usp_buffer_deinit(&writer->out);
}

/* Frame N is function N. */
static void write_frames(const struct usp_profile *profile, struct usp_buffer *out)
{
	usp_buffer_text(out, ",\"shared\":{\"frames\":[");
	USP_FOR_EACH(function, &profile->table.functions) {
		usp_buffer_text(out, function == profile->table.functions.items ? "" : ",\n");
		usp_json_put_text(out, "{\"name\":", function->name);
		if (function->module)
			usp_json_put_text(out, ",\"file\":", function->module->path);
		usp_buffer_char(out, '}');
	}
	usp_buffer_text(out, "]}");
}

static void write_stack(struct writer *writer, const struct usp_bucket *bucket)
{
	const struct usp_profile *profile = writer->activity.profile;
	usp_buffer_char(&writer->out, '[');
	writer->out.failed |= !usp_profile_stack(profile, bucket->stack, &writer->frames);
	for (size_t i = writer->frames.count; i-- > 0;)
		usp_json_put_number(&writer->out, i + 1 < writer->frames.count ? "," : "",
				    profile->table.frames.items[writer->frames.items[i]].function);
	usp_buffer_char(&writer->out, ']');
}

static const char *unit_name(const struct usp_profile *profile)
{
	if (strcmp(profile->unit, "ns") == 0)
		return "nanoseconds";
	return strcmp(profile->unit, "bytes") == 0 ? "bytes" : "none";
}

static enum usp_status write_thread(struct writer *writer, const struct usp_thread *thread, FILE *file,
				    struct usp_error *err)
{
	const struct usp_profile *profile = writer->activity.profile;
	const uint32_t *next = writer->activity.next_samples;
	struct usp_buffer *out = &writer->out;
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer name = { 0 };
	usp_thread_name(thread, &name);
	if (thread->tid > 0)
		usp_buffer_printf(&name, " (%d)", thread->tid);
	usp_json_put(out, "\n{\"type\":\"sampled\",\"name\":", usp_json_buffer(&name));
	usp_json_put_text(out, ",\"unit\":", unit_name(profile));
	for (uint32_t i = thread->first_sample; i != USP_NO_ID; i = next[i]) {
		usp_buffer_text(out, i == thread->first_sample ? ",\"samples\":[" : ",");
		write_stack(writer, &profile->buckets.items[profile->samples.items[i].bucket]);
		USP_TRY(usp_buffer_flush_if_full(out, file, err));
	}
	uint64_t total = 0;
	for (uint32_t i = thread->first_sample; i != USP_NO_ID; i = next[i]) {
		uint64_t weight = profile->samples.items[i].weight;
		usp_json_put_number(out, i == thread->first_sample ? "],\"weights\":[" : ",", weight);
		total += weight;
	}
	usp_json_put_number(out, "],\"startValue\":0,\"endValue\":", total);
	usp_buffer_char(out, '}');
	return USP_OK;
}

enum usp_status usp_export_speedscope(struct usp_export *job, struct usp_error *err)
{
	USP_AUTO_DEINIT(writer) struct writer writer = { 0 };
	USP_TRY(usp_export_activity(job, (struct usp_activity_options){ .profile = job->profile }, &writer.activity,
				    err));
	struct usp_buffer *out = &writer.out;
	usp_buffer_text(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\"");
	usp_json_put_text(out, ",\"exporter\":\"unspool\",\"name\":", job->title);
	write_frames(writer.activity.profile, out);
	usp_buffer_text(out, ",\"profiles\":[");
	size_t written = 0, busiest = 0, most = 0;
	USP_FOR_EACH(thread, &writer.activity.threads) {
		size_t count = 0;
		for (uint32_t i = thread->first_sample; i != USP_NO_ID; i = writer.activity.next_samples[i])
			count++;
		if (!count)
			continue;
		busiest = count > most ? written : busiest;
		most = USP_MAX(most, count);
		usp_buffer_fill(out, ',', written++ > 0);
		USP_TRY(write_thread(&writer, thread, job->file, err));
	}
	usp_json_put_number(out, "],\"activeProfileIndex\":", busiest);
	usp_buffer_text(out, "}\n");
	return usp_buffer_flush(out, job->file, err);
}
