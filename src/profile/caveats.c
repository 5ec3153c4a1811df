#include "profile/caveats.h"

#include <inttypes.h>

#include "base/buffer.h"

enum {
	MOST_EVENTS = 5,
	MOST_MODULES = 10
};

struct usp_stack_health usp_profile_health(const struct usp_profile *profile)
{
	struct usp_stack_health sum = { 0 };
	USP_FOR_EACH(total, &profile->events) {
		if (!total->chosen)
			continue;
		sum.complete += total->health.complete;
		sum.truncated += total->health.truncated;
		sum.unknown += total->health.unknown;
	}
	return sum;
}

static void explain_other_events(const struct usp_profile *profile, const struct usp_notices *notices)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer others = { 0 };
	size_t count = 0;
	bool waiting = false;
	USP_FOR_EACH(total, &profile->events) {
		if (!total->type || total->chosen)
			continue;
		waiting |= total->type->off_cpu;
		if (++count <= MOST_EVENTS)
			usp_buffer_printf(&others, "%s%s", count > 1 ? ", " : "", total->type->name);
	}
	if (count > MOST_EVENTS)
		usp_buffer_printf(&others, " and %zu more", count - MOST_EVENTS);
	if (count)
		usp_notice(notices, "this profile is of %s; --event picks another: %s%s", profile->event,
			   usp_buffer_string(&others),
			   waiting ? "; --weight time shows running and waiting together" : "");
}

static void explain_unnamed_modules(struct usp_symbolizer *symbolizer, const struct usp_notices *notices)
{
	size_t count = 0;
	struct usp_module *module;
	for (size_t i = 0; (module = usp_symbolizer_module_at(symbolizer, i)); i++) {
		struct usp_unnamed unnamed;
		if (!usp_module_unnamed(module, &unnamed) || ++count > MOST_MODULES)
			continue;
		USP_AUTO_DEINIT(usp_buffer) struct usp_buffer places = { 0 };
		for (size_t place = 0; place < unnamed.place_count; place++)
			usp_buffer_printf(&places, "%s%s", place ? ", " : "; looked at ", unnamed.places[place]);
		char id[USP_BUILD_ID_TEXT_SIZE];
		usp_notice(notices, "no names for %s (%s%s): %s%s", module->path,
			   module->build_id.size ? "build id " : "no build id",
			   usp_build_id_text(&module->build_id, id), unnamed.reason, usp_buffer_string(&places));
	}
	if (count > MOST_MODULES)
		usp_notice(notices, "%zu more modules have no names; --symfs gives a folder to look in",
			   count - MOST_MODULES);
}

void usp_profile_explain(const struct usp_profile *profile, bool all_events, const struct usp_notices *notices)
{
	if (!all_events)
		explain_other_events(profile, notices);
	if (profile->lost)
		usp_notice(notices, "%" PRIu64 " events were lost while recording", profile->lost);
	USP_FOR_EACH(total, &profile->events)
		if (total->chosen)
			usp_stack_health_explain(&total->health, profile->table.symbolizer, notices);
	explain_unnamed_modules(profile->table.symbolizer, notices);
}
