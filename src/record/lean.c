/* For the static recorder, which has no libtracefs: Android mounts tracefs in one of two places. */
#include "base/util.h"
#include "record/events/tracefs_mount.h"

enum usp_status usp_tracefs_folder(const char **out, struct usp_error *err)
{
	bool usual = access("/sys/kernel/tracing/events", F_OK) == 0;
	if (!usual && access("/sys/kernel/debug/tracing/events", F_OK) != 0)
		return usp_fail_errno(err, "tracepoints need tracefs at /sys/kernel/tracing");
	*out = usual ? "/sys/kernel/tracing" : "/sys/kernel/debug/tracing";
	return USP_OK;
}
