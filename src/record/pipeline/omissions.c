#include "record/pipeline/omissions.h"

#include <inttypes.h>

#include "base/clock.h"
#include "event/source.h"

static bool is_blind(const struct usp_sampling *sampling, const struct usp_event_spec *spec)
{
	return spec->attr.exclude_kernel && !(sampling->kind->traits & USP_SAMPLER_COVERS_KERNEL) &&
	       !usp_spec_is_whole_clock(spec) && spec->attr.type != PERF_TYPE_TRACEPOINT &&
	       spec->attr.config1 != USP_PERF_OFF_CPU_MARK;
}

/* Modifiers follow a colon, or the slash that ends a PMU's terms. */
static const char *name_for_user_mode(struct usp_arena *arena, const char *name)
{
	const char *after_terms = strrchr(name, '/');
	bool takes_modifiers = after_terms || strchr(name, ':');
	return usp_arena_printf(arena, "%s%su", name, takes_modifiers ? "" : ":");
}

static size_t count_named(const struct usp_subject *subject)
{
	return usp_subject_is_workload(subject) ? 1 : subject->pids.count + subject->tids.count;
}

static bool read_named(const struct usp_subject *subject, size_t index, struct usp_cpu_time *out)
{
	const struct usp_workload *command = subject->workload;
	if (usp_subject_is_workload(subject) && command->ended) {
		*out = usp_cpu_time_of_usage(&command->usage);
		return true;
	}
	if (usp_subject_is_workload(subject))
		return usp_cpu_time_of_family(command->pid, out);
	if (index < subject->pids.count)
		return usp_cpu_time_of_family(subject->pids.items[index], out);
	return usp_cpu_time_of_thread(subject->tids.items[index - subject->pids.count], out);
}

enum usp_status usp_omissions_init(struct usp_omissions *omissions, struct usp_sampling *sampling,
				   struct usp_error *err)
{
	*omissions = (struct usp_omissions){ .subject = &sampling->subject, .paused = true };
	USP_FOR_EACH(spec, &sampling->events.list) {
		if (!is_blind(sampling, spec))
			continue;
		if (!spec->fixed_modes)
			spec->name = name_for_user_mode(&sampling->events.arena, spec->name);
		if (!spec->name)
			return usp_fail_nomem(err);
		omissions->blind_event = omissions->blind_event ?: spec->name;
	}
	if (omissions->blind_event && !usp_vec_extend_to(&omissions->readings, count_named(omissions->subject)))
		return usp_fail_nomem(err);
	usp_omissions_update(omissions, sampling->start_paused);
	omissions->in_all.paused_time = 0;
	return USP_OK;
}

void usp_omissions_update(struct usp_omissions *omissions, bool paused)
{
	uint64_t now = usp_now();
	if (omissions->paused)
		omissions->in_all.paused_time += now - omissions->time;
	for (size_t i = 0; i < omissions->readings.count; i++) {
		struct usp_cpu_time reading;
		if (!read_named(omissions->subject, i, &reading))
			continue;
		struct usp_cpu_time spent = usp_cpu_time_since(omissions->readings.items[i], reading);
		omissions->readings.items[i] = reading;
		if (omissions->paused)
			continue;
		omissions->in_all.cpu_time.all += spent.all;
		omissions->in_all.cpu_time.kernel += spent.kernel;
	}
	omissions->time = now;
	omissions->paused = paused;
}

static enum usp_status write_number(struct usp_perfdata_writer *writer, const char *key, uint64_t number,
				    struct usp_error *err)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRIu64, number);
	return usp_perfdata_writer_add_meta(writer, key, text, err);
}

enum usp_status usp_omissions_write(struct usp_omissions *omissions, struct usp_perfdata_writer *writer,
				    struct usp_error *err)
{
	uint64_t paused_time = omissions->in_all.paused_time - omissions->before_file.paused_time;
	struct usp_cpu_time spent = usp_cpu_time_since(omissions->before_file.cpu_time, omissions->in_all.cpu_time);
	omissions->before_file = omissions->in_all;
	if (paused_time)
		USP_TRY(write_number(writer, USP_FACT_PAUSED_TIME, paused_time, err));
	if (!spent.all)
		return USP_OK;
	USP_TRY(write_number(writer, USP_FACT_CPU_TIME, spent.all, err));
	return write_number(writer, USP_FACT_KERNEL_TIME, spent.kernel, err);
}

void usp_omissions_deinit(struct usp_omissions *omissions)
{
	usp_vec_deinit(&omissions->readings);
}
