#include "perfdata/hybrid.h"

#include "perfdata/event_names.h"

/* A name of the form PMU/EVENT/MODIFIERS. */
struct spelling {
	const char *pmu, *event, *modifiers;
	size_t pmu_length, event_length;
};

static bool split_name(const char *name, struct spelling *out)
{
	const char *open = strchr(name, '/'), *close = strrchr(name, '/');
	if (!open || close <= open + 1)
		return false;
	*out = (struct spelling){ .pmu = name,
				  .pmu_length = open - name,
				  .event = open + 1,
				  .event_length = close - open - 1,
				  .modifiers = close + 1 + (close[1] == ':') };
	return true;
}

/* Core PMUs have any name that a maker likes. Where a recording does not list them, it is the others that are known. */
static bool is_core_pmu(const struct usp_perfdata *file, const struct spelling *name)
{
	static const char *const others[] = { "uncore_", "amd_",   "ibs_",    "intel_", "arm_spe", "arm_dsu",
					      "arm_cmn", "cs_etm", "cstate_", "power",	"hisi_",   "smmuv3" };
	USP_FOR_EACH(pmu, &file->core_pmus)
		if (strlen(*pmu) == name->pmu_length && memcmp(*pmu, name->pmu, name->pmu_length) == 0)
			return true;
	for (size_t i = 0; i < USP_COUNT(others); i++)
		if (usp_starts_with(name->pmu, others[i]))
			return false;
	return !file->core_pmus.count;
}

/* A generic event names its PMU in the upper half of its config, if at all. */
static uint32_t pmu_of_generic(const struct perf_event_attr *attr)
{
	bool generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
	return generic ? attr->config >> PERF_PMU_TYPE_SHIFT : 0;
}

/* Without the modifiers that older releases of perf put there, and with one spelling for a generic event. */
static void put_event(const struct spelling *name, struct usp_buffer *out)
{
	const char *colon = memchr(name->event, ':', name->event_length);
	size_t length = colon ? (size_t)(colon - name->event) : name->event_length;
	for (const struct usp_perf_generic_event *known = usp_perf_generic_events; known->name; known++) {
		if (known->alias && strlen(known->alias) == length && memcmp(known->alias, name->event, length) == 0) {
			usp_buffer_text(out, known->name);
			return;
		}
	}
	usp_buffer_append(out, name->event, length);
}

/* Writes what an event counts, and where. How precisely it is sampled does not matter, since PMUs differ in that.
 * False if it is not of a core's PMU. */
static bool describe(const struct usp_perfdata *file, const struct usp_perf_attr *event, struct usp_buffer *what,
		     struct usp_buffer *where)
{
	const struct perf_event_attr *attr = &event->attr;
	struct spelling name;
	bool names_pmu = split_name(event->name, &name);
	what->count = where->count = 0;
	if (pmu_of_generic(attr))
		usp_perf_event_name(attr, what);
	else if (names_pmu && attr->type != PERF_TYPE_SOFTWARE && is_core_pmu(file, &name))
		put_event(&name, what); // Each PMU has a code of its own for it, so only the name tells.
	else
		return false;
	usp_buffer_printf(what, "/%d%d%d", (int)attr->exclude_user, (int)attr->exclude_kernel, (int)attr->exclude_host);
	if (names_pmu)
		usp_buffer_append(where, name.pmu, name.pmu_length);
	else
		usp_buffer_printf(where, "/%u", pmu_of_generic(attr));
	return true;
}

/* The name that the event has on a CPU with one kind of core. NULL when out of memory. */
static const char *name_without_pmu(struct usp_perfdata *file, const struct usp_perf_attr *event)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	struct spelling name;
	if (split_name(event->name, &name)) {
		usp_buffer_append(&text, name.event, name.event_length);
		if (*name.modifiers && !memchr(name.event, ':', name.event_length))
			usp_buffer_char(&text, ':');
		usp_buffer_text(&text, name.modifiers);
	} else {
		usp_perf_event_name(&event->attr, &text);
		if (event->attr.exclude_user != event->attr.exclude_kernel)
			usp_buffer_text(&text, event->attr.exclude_user ? ":k" : ":u");
	}
	const char *kept = usp_arena_strdup(&file->arena, usp_buffer_string(&text));
	return text.failed ? NULL : kept;
}

static bool unite(struct usp_perfdata *file, struct usp_perf_attr *first, struct usp_perf_attr *other)
{
	if (!first->summed_name && strcmp(first->name, other->name) == 0)
		return true; // Events of one name are summed in any case.
	first->summed_name = first->summed_name ?: name_without_pmu(file, first);
	other->summed_name = first->summed_name;
	return first->summed_name;
}

bool usp_perf_unite_core_events(struct usp_perfdata *file)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer what = { 0 };
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer where = { 0 };
	USP_AUTO_DEINIT(usp_interner) struct usp_interner texts = { 0 };
	// One thing may be counted twice on each PMU, at two rates, say. The first of each then belong together.
	USP_AUTO_DEINIT(usp_map) struct usp_map repeats = { 0 };
	USP_AUTO_DEINIT(usp_map) struct usp_map firsts = { 0 };
	USP_FOR_EACH(event, &file->attrs.list) {
		if (!describe(file, *event, &what, &where))
			continue;
		uint64_t thing = usp_intern(&texts, usp_buffer_string(&what), what.count);
		uint64_t pmu = usp_intern(&texts, usp_buffer_string(&where), where.count);
		uint64_t repeat = usp_map_get(&repeats, thing << 32 | pmu);
		if (what.failed || where.failed || thing == USP_NO_ID || pmu == USP_NO_ID ||
		    !usp_map_set(&repeats, thing << 32 | pmu, repeat + 1))
			return false;
		struct usp_perf_attr *first = usp_map_get_pointer(&firsts, thing << 32 | repeat);
		if (first ? !unite(file, first, *event) : !usp_map_set_pointer(&firsts, thing << 32 | repeat, *event))
			return false;
	}
	return true;
}
