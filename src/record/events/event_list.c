#include "record/events/event_list.h"

#include <glob.h>

#include "perfdata/event_names.h"
#include "record/events/perf_event.h"
#include "record/events/pmu.h"
#include "record/events/tracefs.h"

bool usp_visit_generic_events(usp_known_event_visitor *visit, void *context)
{
	for (const struct usp_perf_generic_event *event = usp_perf_generic_events; event->name; event++) {
		const char *kind = event->type == PERF_TYPE_HARDWARE ? "hardware" : "software";
		if (!visit(context,
			   &(struct usp_known_event){ event->name, event->alias, kind, event->type, event->config }))
			return false;
	}
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer name = { 0 };
	enum {
		OPERATIONS = PERF_COUNT_HW_CACHE_OP_MAX,
		RESULTS = PERF_COUNT_HW_CACHE_RESULT_MAX
	};
	for (unsigned i = 0; i < PERF_COUNT_HW_CACHE_MAX * OPERATIONS * RESULTS; i++) {
		uint64_t config = i / (OPERATIONS * RESULTS) | i / RESULTS % OPERATIONS << 8 | i % RESULTS << 16;
		name.count = 0;
		if (usp_perf_cache_event_name(config, &name) &&
		    !visit(context, &(struct usp_known_event){ usp_buffer_string(&name), NULL, "cache",
							       PERF_TYPE_HW_CACHE, config }))
			return false;
	}
	return true;
}

static bool visit_pmus(usp_known_event_visitor *visit, void *context)
{
	glob_t found = { 0 };
	glob(USP_PMU_FOLDER "/*/events/*", 0, NULL, &found);
	bool going = true;
	for (size_t i = 0; going && i < found.gl_pathc; i++) {
		const char *pmu = found.gl_pathv[i] + sizeof(USP_PMU_FOLDER), *event = usp_base_name(pmu);
		char name[256];
		snprintf(name, sizeof(name), "%.*s/%s/", (int)strcspn(pmu, "/"), pmu, event);
		if (!strchr(event, '.')) // Such as NAME.scale and NAME.unit.
			going = visit(context, &(struct usp_known_event){ .name = name, .kind = "pmu" });
	}
	globfree(&found);
	return going;
}

void usp_visit_known_events(usp_known_event_visitor *visit, void *context)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer names = { 0 };
	if (!usp_visit_generic_events(visit, context) || !visit_pmus(visit, context) ||
	    usp_tracefs_match("*:*", &names, NULL) != USP_OK)
		return;
	for (size_t pos = 0; pos < names.count; pos += strlen(names.items + pos) + 1)
		if (!visit(context, &(struct usp_known_event){ .name = names.items + pos, .kind = "tracepoint" }))
			return;
}

bool usp_generic_event_works(const struct usp_known_event *event)
{
	struct perf_event_attr attr = {
		.type = event->type, .config = event->config, .disabled = 1, .exclude_kernel = 1
	};
	USP_AUTO_CLOSE int fd = usp_perf_event_open(&attr, 0, -1, -1, 0);
	return fd >= 0;
}
