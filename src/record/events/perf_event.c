#include "record/events/perf_event.h"

#include <signal.h>
#include <sys/syscall.h>

#include "record/events/pmu.h"

#define PARANOID "kernel.perf_event_paranoid"

int usp_perf_event_open(struct perf_event_attr *attr, int pid, int cpu, int group, unsigned long flags)
{
	attr->size = sizeof(*attr);
	return syscall(SYS_perf_event_open, attr, pid, cpu, group, flags | PERF_FLAG_FD_CLOEXEC);
}

static bool is_refusal(int cause)
{
	return cause == EACCES || cause == EPERM;
}

bool usp_perf_event_unsupported(int cause)
{
	return cause == ENOENT || cause == EOPNOTSUPP || cause == ENODEV || cause == ENXIO;
}

/* EINVAL does not say what it is for, so what was given up before is tried again with less precision. */
static void lower_precision(const struct perf_event_attr *wanted, struct perf_event_attr *attr)
{
	attr->precise_ip--;
	attr->read_format = wanted->read_format;
	attr->build_id = wanted->build_id;
}

/* Gives up one thing that may be the cause. False if there is none left. */
static bool relax(const struct usp_event_spec *spec, const struct perf_event_attr *wanted, struct perf_event_attr *attr,
		  int cause)
{
	if (is_refusal(cause) && !attr->exclude_kernel && !spec->fixed_modes)
		attr->exclude_kernel = attr->exclude_hv = 1;
	else if (cause == EINVAL && (attr->read_format & PERF_FORMAT_LOST)) // Linux 6.0.
		attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
	else if (cause == EINVAL && attr->build_id) // Linux 5.12.
		attr->build_id = 0;
	else if ((cause == EINVAL || cause == EOPNOTSUPP) && attr->precise_ip)
		lower_precision(wanted, attr);
	else if (cause == EOPNOTSUPP && !attr->exclude_guest && !attr->exclude_host) // Apple's CPUs count no guest.
		attr->exclude_guest = 1;
	else
		return false;
	return true;
}

static int open_aimed(const struct usp_event_spec *spec, struct perf_event_attr attr, int pid, int cpu, int group,
		      unsigned long flags)
{
	// Newer kernels ask for the right to the kernel's frames even of an event that never samples there.
	attr.exclude_callchain_kernel = attr.exclude_kernel && (attr.sample_type & PERF_SAMPLE_CALLCHAIN);
	struct perf_event_attr aimed = attr;
	bool generic =
		usp_pmu_aim(spec, cpu, &aimed) && (attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE);
	int fd = usp_perf_event_open(&aimed, pid, cpu, group, flags);
	// Before Linux 6.6, Arm's PMUs cannot be named in a generic event. Each then takes those of its own CPUs.
	if (fd < 0 && errno == ENOENT && generic)
		return usp_perf_event_open(&attr, pid, cpu, group, flags);
	return fd;
}

int usp_perf_event_open_for(const struct usp_event_spec *spec, struct perf_event_attr *attr,
			    const struct usp_subject *subject, int32_t tid, int cpu, int group)
{
	bool cgroup = subject->cgroup_fd >= 0;
	for (struct perf_event_attr relaxed = *attr;;) {
		int fd = open_aimed(spec, relaxed, cgroup ? subject->cgroup_fd : tid, cpu, group,
				    cgroup ? PERF_FLAG_PID_CGROUP : 0);
		if (fd >= 0)
			*attr = relaxed;
		if (fd >= 0 || !relax(spec, attr, &relaxed, errno))
			return fd;
	}
}

static enum usp_status explain_refusal(const char *what, long needed, struct usp_error *err)
{
	long paranoid = usp_kernel_setting("perf_event_paranoid", 2);
	if (paranoid > needed && geteuid() != 0)
		return usp_fail(err, USP_E_PERMISSION,
				"perf_event_open refuses %s, since " PARANOID
				" is %ld: run as root, or set 'sysctl " PARANOID "=%ld'",
				what, paranoid, needed);
	return usp_fail(err, USP_E_PERMISSION,
			"perf_event_open refuses %s, though " PARANOID " is %ld: a container's "
			"seccomp filter or a security module forbids it; give the container CAP_PERFMON",
			what, paranoid);
}

enum usp_status usp_perf_event_check(struct usp_error *err)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE, .disabled = 1, .exclude_kernel = 1, .exclude_hv = 1
	};
	USP_AUTO_CLOSE int fd = usp_perf_event_open(&attr, 0, -1, -1, 0);
	if (fd >= 0)
		return USP_OK;
	if (is_refusal(errno))
		return explain_refusal("every event", 2, err);
	return usp_fail_errno(err, "this kernel, or the sandbox around us, has no perf_event_open");
}

enum usp_status usp_perf_event_explain(const struct usp_event_spec *spec, const struct usp_subject *subject,
				       int32_t tid, struct usp_error *err)
{
	int cause = errno;
	if (is_refusal(cause) || cause == ENOSYS)
		USP_TRY(usp_perf_event_check(err));
	if (is_refusal(cause) && subject->system_wide)
		return explain_refusal("whole CPUs", 0, err);
	if (is_refusal(cause) && usp_subject_attaches(subject) && (kill(tid, 0) != 0 || !spec->fixed_modes))
		return usp_fail(err, USP_E_PERMISSION,
				"process %d belongs to someone else, or is set-uid: run as its owner or as root",
				usp_process_of(tid));
	if (is_refusal(cause))
		return explain_refusal(spec->name, spec->attr.type == PERF_TYPE_TRACEPOINT ? -1 : 1, err);
	if (usp_perf_event_unsupported(cause))
		return usp_fail(
			err, USP_E_UNSUPPORTED,
			"this machine cannot count or sample %s: use cpu-clock, or another that 'unspool list' shows",
			spec->name);
	errno = cause;
	if (cause == EMFILE)
		return usp_fail_errno(err, "each thread needs descriptors for each CPU: raise 'ulimit -Hn', or use -a");
	return usp_fail_errno(err, "cannot open the event %s", spec->name);
}
