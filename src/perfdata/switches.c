#include "perfdata/switches.h"

#include "perfdata/off_cpu.h"
#include "perfdata/reader.h"

static bool may_have_switches(const struct usp_perfdata *file)
{
	USP_FOR_EACH(event, &file->attrs.list)
		if ((*event)->attr.context_switch)
			return true;
	return file->off_cpu;
}

/* False when out of memory. */
static bool take_record(const struct usp_perfdata *file, const struct usp_perf_record *record,
			struct usp_perf_switches *out)
{
	if (record->type == PERF_RECORD_SAMPLE && record->time < USP_PERF_TIME_OF_SUMS) {
		out->first_sample_time = out->first_sample_time ?: record->time;
		out->last_sample_time = record->time;
	}
	if (record->type != PERF_RECORD_SWITCH && record->type != PERF_RECORD_SWITCH_CPU_WIDE)
		return true;
	struct usp_perf_switch change = {
		.time = record->time,
		.tid = usp_perf_record_thread(&usp_perf_attrs_find(&file->attrs, record)->attr, record),
		.on = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT),
	};
	return usp_vec_push(&out->list, change);
}

enum usp_status usp_perf_switches_read(const char *path, struct usp_perf_switches *out, struct usp_error *err)
{
	USP_AUTO(usp_perfdata) struct usp_perfdata *file = NULL;
	USP_AUTO(usp_perf_reader) struct usp_perf_reader *reader = NULL;
	USP_TRY(usp_perfdata_open(path, &file, err));
	if (!file->pipe && !may_have_switches(file))
		return USP_OK;
	USP_TRY(usp_perf_reader_create(file, &reader, err)); // In pipe mode, this is what reads the attributes.
	if (!may_have_switches(file))
		return USP_OK;
	for (;;) {
		USP_AUTO_DEINIT(usp_perf_record) struct usp_perf_record record = { 0 };
		// A fault lies beyond what the caller read as a trace, or it would have failed there.
		enum usp_status status = usp_perf_reader_next(reader, &record, NULL);
		if (status != USP_OK || !record.data)
			return usp_only_nomem(status, err);
		if (!take_record(file, &record, out))
			return usp_fail_nomem(err);
	}
}

void usp_perf_switches_deinit(struct usp_perf_switches *switches)
{
	usp_vec_deinit(&switches->list);
}
