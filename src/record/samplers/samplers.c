#include "record/samplers/samplers.h"

#include "perfdata/event_names.h"

const struct usp_sampler_kind *const usp_samplers[] = { &usp_perf_sampler, &usp_ptrace_sampler, NULL };

static bool wants_only_the_clock(const struct usp_sampling *sampling)
{
	const struct usp_event_specs *specs = &sampling->events;
	return sampling->default_event ||
	       (specs->list.count == 1 && strcmp(usp_perf_event_unit(&specs->list.items[0].attr), "ns") == 0);
}

static enum usp_status check_traits(const struct usp_sampler_kind *kind, const struct usp_sampling *sampling,
				    struct usp_error *err)
{
	bool wants_cpus = sampling->subject.system_wide || sampling->subject.some_cpus;
	if (wants_cpus && !(kind->traits & USP_SAMPLER_SEES_CPUS))
		return usp_fail(err, USP_E_INVALID,
				"the %s sampler follows processes: -a, -C and --cgroup need the perf sampler",
				kind->name);
	if (!wants_only_the_clock(sampling) && !(kind->traits & USP_SAMPLER_ANY_EVENT))
		return usp_fail(err, USP_E_INVALID,
				"the %s sampler has one event, cpu-clock: others need the perf sampler", kind->name);
	return USP_OK;
}

enum usp_status usp_sampler_choose(struct usp_sampling *sampling, const struct usp_sampler_kind *wanted,
				   struct usp_error *err)
{
	if (wanted) {
		sampling->kind = wanted;
		return check_traits(wanted, sampling, err);
	}
	struct usp_error refusal = { .status = USP_OK };
	for (const struct usp_sampler_kind *const *kind = usp_samplers; *kind; kind++) {
		if (check_traits(*kind, sampling, NULL) != USP_OK)
			continue;
		sampling->kind = *kind;
		if ((*kind)->check_rights && (*kind)->check_rights(&refusal) != USP_OK)
			continue;
		if (refusal.status != USP_OK)
			usp_notice(&sampling->notices, "sampling by %s: %s", (*kind)->name, refusal.message);
		return USP_OK;
	}
	return usp_fail(err, refusal.status, "%s", refusal.message);
}
