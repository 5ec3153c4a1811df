#include "record/samplers/family.h"

#include <signal.h>

static bool add_time(int32_t pid, struct usp_cpu_time *sum)
{
	struct usp_cpu_time time;
	if (!usp_cpu_time_of_family(pid, &time))
		return false;
	sum->all += time.all;
	sum->kernel += time.kernel;
	return true;
}

static bool read_heads(const struct usp_subject *subject, struct usp_cpu_time *out)
{
	*out = (struct usp_cpu_time){ 0 };
	if (usp_subject_is_workload(subject) && subject->workload->ended) {
		*out = usp_cpu_time_of_usage(&subject->workload->usage);
		return true;
	}
	if (usp_subject_is_workload(subject))
		return add_time(subject->workload->pid, out);
	USP_FOR_EACH(pid, &subject->pids)
		if (!add_time(*pid, out))
			return false;
	return true;
}

static bool descends_from(int32_t pid, int32_t ancestor)
{
	while (pid > 0 && pid != ancestor)
		pid = usp_task_status(pid, "PPid");
	return pid == ancestor;
}

/* A child brings along all the time of its life when it is reaped. */
static bool allow_for_children(struct usp_family *family)
{
	const struct usp_subject *subject = family->subject;
	USP_AUTO_VEC usp_number_list processes = { 0 };
	if (usp_list_tasks(0, &processes, NULL) != USP_OK)
		return false;
	USP_FOR_EACH(pid, &processes) {
		int32_t parent = usp_task_status(*pid, "PPid");
		if (usp_subject_is_workload(subject) && descends_from(parent, subject->workload->pid))
			add_time(*pid, &family->start);
		else if (usp_numbers_have(&subject->pids, parent) && !usp_vec_push(&family->strangers, *pid))
			return false;
	}
	return true;
}

void usp_family_restart(struct usp_family *family, const struct usp_subject *subject, bool is_new)
{
	usp_family_deinit(family);
	if (!subject->inherit || subject->tids.count || subject->some_cpus)
		return;
	family->subject = subject;
	// The heads come last, so that a child which is reaped meanwhile is not missed in both places.
	struct usp_cpu_time heads;
	if ((!is_new && !allow_for_children(family)) || !read_heads(subject, &heads)) {
		usp_family_deinit(family);
		return;
	}
	family->start.all += heads.all;
	family->start.kernel += heads.kernel;
}

bool usp_family_read(const struct usp_family *family, struct usp_cpu_time *out)
{
	struct usp_cpu_time now;
	if (!family->subject || !read_heads(family->subject, &now))
		return false;
	USP_FOR_EACH(pid, &family->strangers)
		if (kill(*pid, 0) != 0 && errno == ESRCH)
			return false;
	*out = usp_cpu_time_since(family->start, now);
	return true;
}

void usp_family_deinit(struct usp_family *family)
{
	usp_vec_deinit(&family->strangers);
	*family = (struct usp_family){ 0 };
}
