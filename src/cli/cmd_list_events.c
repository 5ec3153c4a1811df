#include <fnmatch.h>

#include "cli/message.h"
#include "export/json.h"
#include "record/events/event_list.h"
#include "record/events/perf_event.h"
#include "record/events/tracefs.h"

enum {
	FORMAT_TEXT,
	FORMAT_JSON
};
enum {
	KIND_COLUMN = 52
};
static int format;

static const struct cli_option options[] = {
	{ "format", 0, "text|json", "the form of the output", .choice = &format },
	{ 0 },
};

struct listing {
	int count;
	char **patterns;
	json_object *events;
};

static const char *kind_meant_by(const char *word)
{
	if (!strcmp(word, "hw"))
		return "hardware";
	return !strcmp(word, "sw") ? "software" : word;
}

static bool is_wanted(const struct listing *listing, const struct usp_known_event *event)
{
	for (int i = 0; i < listing->count; i++) {
		const char *pattern = listing->patterns[i];
		if (!strcmp(kind_meant_by(pattern), event->kind) || strcasestr(event->name, pattern) ||
		    !fnmatch(pattern, event->name, FNM_CASEFOLD))
			return true;
	}
	return !listing->count;
}

static bool show(void *context, const struct usp_known_event *event)
{
	const struct listing *listing = context;
	bool generic = strcmp(event->kind, "pmu") != 0 && strcmp(event->kind, "tracepoint") != 0;
	if (!is_wanted(listing, event) || (generic && !usp_generic_event_works(event)))
		return true;
	if (format == FORMAT_TEXT) {
		int length = printf("  %s%s%s", event->name, event->alias ? " OR " : "", event->alias ?: "");
		return printf("%*s [%s event]\n", USP_MAX(KIND_COLUMN - length, 0), "", event->kind) > 0;
	}
	json_object *object = json_object_new_object();
	usp_json_set(object, "name", usp_json_text(event->name));
	if (event->alias)
		usp_json_set(object, "alias", usp_json_text(event->alias));
	usp_json_set(object, "kind", usp_json_text(event->kind));
	usp_json_push(listing->events, object);
	return true;
}

static int run(int count, char **patterns)
{
	USP_AUTO_JSON json_object *whole = json_object_new_object();
	struct listing listing = { count, patterns, json_object_new_array() };
	usp_visit_known_events(show, &listing);
	usp_json_set(whole, "events", listing.events);
	struct usp_error err;
	// Says why a kind of event is missing. The pattern matches nothing.
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer none = { 0 };
	if (usp_perf_event_check(&err) != USP_OK || usp_tracefs_match("-:-", &none, &err) != USP_OK)
		cli_notice("%s", err.message);
	if (format == FORMAT_JSON && usp_json_write(whole, true, stdout, &err) != USP_OK)
		return cli_fail(&err);
	return CLI_SUCCESS;
}

const struct cli_command cli_list_events = {
	.name = "list",
	.summary = "list the events that this machine offers",
	.operands = "[hw|sw|cache|pmu|tracepoint|GLOB...]",
	.examples = "unspool list\n"
		    "unspool list 'sched:*'",
	.options = { options },
	.run = run,
};
