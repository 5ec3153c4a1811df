#include "record/events/event_spec.h"

#include <ctype.h>
#include <strings.h>

#include "base/nearest.h"
#include "base/text.h"
#include "record/events/event_list.h"
#include "record/events/pmu.h"
#include "record/events/tracefs.h"

#define MODIFIERS "ukhIGHpPDe"

enum {
	MOST_PRECISE = 3
};

struct search {
	const char *name;
	struct perf_event_attr *attr;
};

static bool match_generic(void *context, const struct usp_known_event *event)
{
	struct search *search = context;
	bool found = strcasecmp(event->name, search->name) == 0 ||
		     (event->alias && strcasecmp(event->alias, search->name) == 0);
	search->attr->type = event->type;
	search->attr->config = event->config;
	return !found;
}

bool usp_find_generic_event(const char *name, struct perf_event_attr *attr)
{
	struct search search = { .name = name, .attr = attr };
	if (!usp_visit_generic_events(match_generic, &search))
		return true;
	if (name[0] != 'r' || !isxdigit((uint8_t)name[1]))
		return false;
	char *end;
	attr->type = PERF_TYPE_RAW;
	attr->config = strtoull(name + 1, &end, 16);
	return !*end;
}

struct ranking {
	struct usp_nearest nearest;
	struct usp_arena names; // That of a known event lasts only for its visit.
};

static bool rank(void *context, const struct usp_known_event *event)
{
	struct ranking *ranking = context;
	usp_nearest_offer(&ranking->nearest, usp_arena_strdup(&ranking->names, event->name) ?: "");
	if (event->alias)
		usp_nearest_offer(&ranking->nearest, usp_arena_strdup(&ranking->names, event->alias) ?: "");
	return true;
}

static enum usp_status refuse_unknown(const char *name, struct usp_error *err)
{
	struct ranking ranking = { .nearest.typed = name };
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer hint = { 0 };
	usp_visit_known_events(rank, &ranking);
	const char *nearest = usp_nearest_text(&ranking.nearest, &hint);
	usp_arena_deinit(&ranking.names);
	return usp_fail(err, USP_E_INVALID, "there is no event '%s'%s; 'unspool list' shows all", name, nearest);
}

static enum usp_status apply_modifiers(struct usp_event_spec *spec, const char *letters, struct usp_error *err)
{
	struct perf_event_attr *attr = &spec->attr;
	const char *wrong = letters + strspn(letters, MODIFIERS);
	if (*wrong)
		return usp_fail(err, USP_E_INVALID, "'%c' in %s is none of the modifiers " MODIFIERS, *wrong,
				spec->name);
	if (strpbrk(letters, "ukh")) {
		bool first = !spec->fixed_modes;
		attr->exclude_user = (first || attr->exclude_user) && !strchr(letters, 'u');
		attr->exclude_kernel = (first || attr->exclude_kernel) && !strchr(letters, 'k');
		attr->exclude_hv = (first || attr->exclude_hv) && !strchr(letters, 'h');
		spec->fixed_modes = true;
	}
	if (strpbrk(letters, "GH")) {
		attr->exclude_host = !strchr(letters, 'H');
		attr->exclude_guest = !strchr(letters, 'G');
	}
	attr->exclude_idle |= strchr(letters, 'I') != NULL;
	attr->pinned |= strchr(letters, 'D') && !spec->follows;
	attr->exclusive |= strchr(letters, 'e') && !spec->follows;
	for (; *letters; letters++)
		attr->precise_ip =
			*letters == 'P' ? MOST_PRECISE : USP_MIN(attr->precise_ip + (*letters == 'p'), MOST_PRECISE);
	return USP_OK;
}

static enum usp_status add(struct usp_event_specs *specs, struct usp_event_spec *spec, const char *modifiers,
			   struct usp_error *err)
{
	if (specs->list.count == USP_MAX_EVENTS)
		return usp_fail(err, USP_E_LIMIT, "the limit is %d events", USP_MAX_EVENTS);
	if (!spec->name)
		return usp_fail_nomem(err);
	USP_TRY(apply_modifiers(spec, modifiers, err));
	USP_TRY(usp_pmu_spread(spec, &specs->arena, err));
	return usp_vec_push(&specs->list, *spec) ? USP_OK : usp_fail_nomem(err);
}

/* NAME/TERMS/MODIFIERS, where NAME is a PMU or a generic event. */
static enum usp_status parse_with_terms(struct usp_event_specs *specs, struct usp_event_spec *spec, char *text,
					struct usp_error *err)
{
	const char *name = strsep(&text, "/");
	char *terms = strsep(&text, "/");
	if (!text)
		return usp_fail(err, USP_E_INVALID, "the event %s lacks its closing /", spec->name);
	bool generic = usp_find_generic_event(name, &spec->attr);
	enum usp_status status = usp_pmu_configure(generic ? NULL : name, terms, spec, &specs->arena, err);
	if (status == USP_E_NOT_FOUND)
		return refuse_unknown(spec->name, err);
	return status != USP_OK ? status : add(specs, spec, text + (*text == ':'), err);
}

static enum usp_status parse_tracepoints(struct usp_event_specs *specs, struct usp_event_spec spec, const char *pattern,
					 const char *modifiers, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer names = { 0 };
	USP_TRY(usp_tracefs_match(pattern, &names, err));
	if (!names.count)
		return refuse_unknown(pattern, err);
	for (const char *name = names.items; name < names.items + names.count; name += strlen(name) + 1) {
		struct usp_event_spec found = spec;
		uint64_t id;
		USP_TRY(usp_tracefs_id(name, &id, err));
		found.attr = (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = id };
		found.name = usp_arena_printf(&specs->arena, "%s%s%s", name, *modifiers ? ":" : "", modifiers);
		USP_TRY(add(specs, &found, modifiers, err));
	}
	return USP_OK;
}

static enum usp_status parse_event(struct usp_event_specs *specs, char *text, bool follows, struct usp_error *err)
{
	struct usp_event_spec spec = { .name = usp_arena_strdup(&specs->arena, text), .follows = follows };
	if (!spec.name)
		return usp_fail_nomem(err);
	if (strchr(text, '/'))
		return parse_with_terms(specs, &spec, text, err);
	char *rest = text;
	const char *name = strsep(&rest, ":");
	if (usp_find_generic_event(name, &spec.attr))
		return add(specs, &spec, rest ?: "", err);
	if (!rest || !rest[strspn(rest, MODIFIERS)]) {
		enum usp_status status = usp_pmu_find_event(name, &spec, &specs->arena, err);
		if (status == USP_E_NOT_FOUND)
			return refuse_unknown(name, err);
		USP_TRY(status);
		return add(specs, &spec, rest ?: "", err);
	}
	rest[-1] = ':';
	strsep(&rest, ":");
	return parse_tracepoints(specs, spec, text, rest ?: "", err);
}

/* Cuts off the text up to the first comma that is outside a group and outside terms. */
static char *next_item(char **rest)
{
	char *item = *rest + strspn(*rest, " "), *end = item;
	for (bool in_terms = false, in_group = false; *end && (*end != ',' || in_terms || in_group); end++) {
		in_terms ^= *end == '/';
		in_group = *end == '{' || (in_group && *end != '}');
	}
	*rest = *end ? end + 1 : NULL;
	while (end > item && end[-1] == ' ')
		end--;
	*end = '\0';
	return item;
}

static enum usp_status parse_group(struct usp_event_specs *specs, char *text, struct usp_error *err)
{
	char *close = strchr(text, '}');
	if (!close)
		return usp_fail(err, USP_E_INVALID, "the group %s lacks its closing }", text);
	*close = '\0';
	size_t first = specs->list.count;
	for (char *rest = text + 1; rest;)
		USP_TRY(parse_event(specs, next_item(&rest), specs->list.count > first, err));
	for (size_t i = first; i < specs->list.count; i++) {
		specs->list.items[i].follows = i > first;
		USP_TRY(apply_modifiers(&specs->list.items[i], close + 1 + (close[1] == ':'), err));
	}
	return USP_OK;
}

enum usp_status usp_event_specs_parse(struct usp_event_specs *specs, const char *text, struct usp_error *err)
{
	USP_AUTO_FREE char *copy = strdup(text);
	if (!copy)
		return usp_fail_nomem(err);
	for (char *rest = copy; rest;) {
		char *item = next_item(&rest);
		if (!*item)
			return usp_fail(err, USP_E_INVALID, "an event's name is missing in '%s'", text);
		USP_TRY(*item == '{' ? parse_group(specs, item, err) : parse_event(specs, item, false, err));
	}
	return USP_OK;
}

static bool is_among(const struct usp_event_spec *spec, const struct usp_event_spec *others, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(others[i].name, spec->name) == 0 &&
		    memcmp(&others[i].attr, &spec->attr, sizeof(spec->attr)) == 0)
			return true;
	return false;
}

void usp_event_specs_drop_repeats(struct usp_event_specs *specs)
{
	size_t kept = 0;
	bool has_leader = false;
	for (size_t i = 0; i < specs->list.count; i++) {
		struct usp_event_spec spec = specs->list.items[i];
		has_leader = has_leader && spec.follows;
		if (is_among(&spec, specs->list.items, kept))
			continue;
		spec.follows = has_leader;
		has_leader = true;
		specs->list.items[kept++] = spec;
	}
	specs->list.count = kept;
}

void usp_event_specs_deinit(struct usp_event_specs *specs)
{
	usp_vec_deinit(&specs->list);
	usp_arena_deinit(&specs->arena);
}
