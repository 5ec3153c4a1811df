#include "record/events/pmu.h"

#include <glob.h>

#include "record/process/system.h"

static bool parse_number(const char *text, uint64_t *out)
{
	char *end;
	errno = 0;
	*out = strtoull(text, &end, usp_starts_with(text, "0x") ? 16 : 10);
	return end != text && !*end && !errno && *text != '-';
}

static __u64 *config_named(struct perf_event_attr *attr, const char *name)
{
	if (!strcmp(name, "config"))
		return &attr->config;
	if (!strcmp(name, "config1"))
		return &attr->config1;
	return !strcmp(name, "config2") ? &attr->config2 : NULL;
}

/* A format such as config:0-7,32-35 says which bits take the value, lowest first. */
static enum usp_status apply_format(char *format, const char *term, uint64_t value, struct perf_event_attr *attr,
				    struct usp_error *err)
{
	__u64 *config = config_named(attr, strsep(&format, ":"));
	USP_AUTO_VEC usp_number_list bits = { 0 };
	if (!config || !format || usp_parse_numbers(format, 63, &bits, NULL) != USP_OK)
		return usp_fail(err, USP_E_UNSUPPORTED, "the term %s has a format that unspool does not know", term);
	USP_FOR_EACH(bit, &bits) {
		*config = (*config & ~(UINT64_C(1) << *bit)) | (value & 1) << *bit;
		value >>= 1;
	}
	return value ? usp_fail(err, USP_E_INVALID, "the value of %s does not fit in its %zu bits", term, bits.count)
		     : USP_OK;
}

/* A core's PMU also takes a raw code, and the generic events that it does not list, as in cpu_core/cycles/. */
static bool apply_generic(const char *pmu, const char *term, struct perf_event_attr *attr)
{
	char line[USP_LINE_SIZE];
	struct perf_event_attr found = { 0 };
	bool of_core = strcmp(pmu, "cpu") == 0 || usp_read_line(line, USP_PMU_FOLDER "/%s/cpus", pmu);
	if (!of_core || !usp_find_generic_event(term, &found) || found.type == PERF_TYPE_SOFTWARE)
		return false;
	if (found.type != PERF_TYPE_RAW)
		attr->type = found.type;
	attr->config = found.config;
	return true;
}

static enum usp_status apply_terms(const char *pmu, char *terms, struct usp_event_spec *spec, struct usp_arena *arena,
				   bool nested, struct usp_error *err)
{
	struct perf_event_attr *attr = &spec->attr;
	for (char *text; (text = strsep(&terms, ", "));) {
		const char *term = strsep(&text, "=");
		char line[USP_LINE_SIZE];
		uint64_t value = 1;
		if (!*term)
			continue;
		if (text && !strcmp(term, "name")) {
			spec->name = usp_arena_strdup(arena, text);
		} else if (text && !parse_number(text, &value)) {
			return usp_fail(err, USP_E_INVALID, "the term %s takes a number, not '%s'", term, text);
		} else if (config_named(attr, term)) {
			*config_named(attr, term) = value;
		} else if (!strcmp(term, "period") || !strcmp(term, "freq")) {
			attr->sample_period = value;
			attr->freq = *term == 'f';
		} else if (pmu && usp_read_line(line, USP_PMU_FOLDER "/%s/format/%s", pmu, term)) {
			USP_TRY(apply_format(line, term, value, attr, err));
		} else if (pmu && !nested && usp_read_line(line, USP_PMU_FOLDER "/%s/events/%s", pmu, term)) {
			USP_TRY(apply_terms(pmu, line, spec, arena, true, err));
		} else if (!pmu || text || !apply_generic(pmu, term, attr)) {
			return usp_fail(err, USP_E_INVALID, "%s has no term or event '%s'", pmu ?: "a generic event",
					term);
		}
	}
	return spec->name ? USP_OK : usp_fail_nomem(err);
}

enum usp_status usp_pmu_configure(const char *pmu, char *terms, struct usp_event_spec *spec, struct usp_arena *arena,
				  struct usp_error *err)
{
	char line[USP_LINE_SIZE];
	if (pmu) {
		if (!usp_read_line(line, USP_PMU_FOLDER "/%s/type", pmu))
			return usp_fail(err, USP_E_NOT_FOUND, "there is no PMU '%s'", pmu);
		spec->attr = (struct perf_event_attr){ .type = strtoul(line, NULL, 10) };
		if (usp_read_line(line, USP_PMU_FOLDER "/%s/cpumask", pmu) ||
		    usp_read_line(line, USP_PMU_FOLDER "/%s/cpus", pmu))
			spec->cpus = usp_arena_strdup(arena, line);
	}
	return apply_terms(pmu, terms, spec, arena, false, err);
}

typedef USP_VEC(const char *) pmu_list;

/* The PMUs that have a file, such as events/mem-loads. False when out of memory. */
static bool list_pmus_with(const char *folder, const char *file, struct usp_arena *arena, pmu_list *out)
{
	const char *pattern = usp_arena_printf(arena, USP_PMU_FOLDER "/*/%s%s", folder, file);
	glob_t found = { 0 };
	bool had_memory = pattern && glob(pattern, 0, NULL, &found) != GLOB_NOSPACE;
	for (size_t i = 0; had_memory && i < found.gl_pathc; i++) {
		const char *rest = found.gl_pathv[i] + sizeof(USP_PMU_FOLDER);
		const char *pmu = usp_arena_copy(arena, rest, strcspn(rest, "/"));
		had_memory = pmu && usp_vec_push(out, pmu);
	}
	globfree(&found);
	return had_memory;
}

/* Whatever its name, the PMU of a kind of core is known by its list of CPUs. Empty unless there are several. */
static bool list_core_pmus(struct usp_arena *arena, pmu_list *out)
{
	if (!list_pmus_with("", "cpus", arena, out))
		return false;
	if (out->count == 1)
		out->count = 0;
	return true;
}

static struct usp_core_event core_event_of(const struct usp_event_spec *spec)
{
	const struct perf_event_attr *attr = &spec->attr;
	return (struct usp_core_event){ spec->cpus, attr->type, attr->config, attr->config1, attr->config2 };
}

static enum usp_status configure_by_name(const char *pmu, const char *event, struct usp_event_spec *spec,
					 struct usp_arena *arena, struct usp_error *err)
{
	char *terms = usp_arena_strdup(arena, event);
	return terms ? usp_pmu_configure(pmu, terms, spec, arena, err) : usp_fail_nomem(err);
}

static bool has_pmu(const pmu_list *pmus, const char *name)
{
	USP_FOR_EACH(pmu, pmus)
		if (strcmp(*pmu, name) == 0)
			return true;
	return false;
}

enum usp_status usp_pmu_find_event(const char *event, struct usp_event_spec *spec, struct usp_arena *arena,
				   struct usp_error *err)
{
	USP_AUTO_VEC pmu_list owners = { 0 };
	USP_AUTO_VEC pmu_list core_pmus = { 0 };
	bool plain = *event && !strpbrk(event, "*?[");
	if (plain && (!list_pmus_with("events/", event, arena, &owners) || !list_core_pmus(arena, &core_pmus)))
		return usp_fail_nomem(err);
	if (!owners.count)
		return usp_fail(err, USP_E_NOT_FOUND, "no PMU has an event '%s'", event);
	USP_TRY(configure_by_name(owners.items[0], event, spec, arena, err));
	if (!has_pmu(&core_pmus, owners.items[0]))
		return USP_OK;

	struct usp_core_event *cores = usp_arena_alloc(arena, core_pmus.count, sizeof(*cores));
	if (!cores)
		return usp_fail_nomem(err);
	spec->cores = cores;
	spec->cpus = "";
	USP_FOR_EACH(pmu, &core_pmus) {
		if (!has_pmu(&owners, *pmu))
			continue;
		struct usp_event_spec own = { .name = spec->name };
		USP_TRY(configure_by_name(*pmu, event, &own, arena, err));
		if (!own.cpus || !(spec->cpus = usp_arena_printf(arena, "%s,%s", spec->cpus, own.cpus)))
			return usp_fail_nomem(err);
		cores[spec->core_count++] = core_event_of(&own);
	}
	spec->on_some_cores = spec->core_count < core_pmus.count;
	return USP_OK;
}

enum usp_status usp_pmu_spread(struct usp_event_spec *spec, struct usp_arena *arena, struct usp_error *err)
{
	bool generic = spec->attr.type == PERF_TYPE_HARDWARE || spec->attr.type == PERF_TYPE_HW_CACHE;
	bool raw = spec->attr.type == PERF_TYPE_RAW && !spec->cpus; // One kind's PMU may have that very type.
	USP_AUTO_VEC pmu_list pmus = { 0 };
	if ((generic || raw) && !list_core_pmus(arena, &pmus))
		return usp_fail_nomem(err);
	if (!pmus.count)
		return USP_OK;
	struct usp_core_event *cores = usp_arena_alloc(arena, pmus.count, sizeof(*cores));
	if (!cores)
		return usp_fail_nomem(err);
	spec->cores = cores;
	USP_FOR_EACH(pmu, &pmus) {
		char type[USP_LINE_SIZE], cpus[USP_LINE_SIZE];
		if (!usp_read_line(type, USP_PMU_FOLDER "/%s/type", *pmu) ||
		    !usp_read_line(cpus, USP_PMU_FOLDER "/%s/cpus", *pmu))
			continue;
		struct usp_core_event core = core_event_of(spec);
		if (generic)
			core.config |= strtoull(type, NULL, 10) << PERF_PMU_TYPE_SHIFT;
		else
			core.type = strtoul(type, NULL, 10);
		if (!(core.cpus = usp_arena_strdup(arena, cpus)))
			return usp_fail_nomem(err);
		cores[spec->core_count++] = core;
	}
	return USP_OK;
}

bool usp_pmu_aim(const struct usp_event_spec *spec, int cpu, struct perf_event_attr *attr)
{
	for (const struct usp_core_event *core = spec->cores; core && core < spec->cores + spec->core_count; core++) {
		if (!usp_list_has(core->cpus, cpu))
			continue;
		attr->type = core->type;
		attr->config = core->config;
		attr->config1 = core->config1;
		attr->config2 = core->config2;
		return true;
	}
	return false;
}
