#include "record/pmu.h"

#include <glob.h>

#include "record/system.h"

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
		} else {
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

const char *usp_pmu_with_event(const char *event, struct usp_arena *arena)
{
	const char *pattern =
		strpbrk(event, "*?[") ? NULL : usp_arena_printf(arena, USP_PMU_FOLDER "/*/events/%s", event);
	glob_t found = { 0 };
	const char *pmu = NULL;
	if (pattern && *event && glob(pattern, 0, NULL, &found) == 0) {
		const char *rest = found.gl_pathv[0] + sizeof(USP_PMU_FOLDER);
		pmu = usp_arena_copy(arena, rest, strcspn(rest, "/"));
	}
	globfree(&found);
	return pmu;
}

void usp_pmu_aim(struct perf_event_attr *attr, int cpu)
{
	static const char *const pmus[] = { "cpu_core", "cpu_atom", "cpu_lowpower" };
	if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE)
		return;
	for (size_t i = 0; i < USP_COUNT(pmus); i++) {
		char line[USP_LINE_SIZE];
		if (usp_read_line(line, USP_PMU_FOLDER "/%s/cpus", pmus[i]) && usp_list_has(line, cpu) &&
		    usp_read_line(line, USP_PMU_FOLDER "/%s/type", pmus[i]))
			attr->config |= strtoull(line, NULL, 10) << PERF_PMU_TYPE_SHIFT;
	}
}
