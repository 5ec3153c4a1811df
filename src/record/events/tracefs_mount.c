/* All that we ask of libtracefs. */
#include "record/events/tracefs_mount.h"

#include <tracefs.h>

enum usp_status usp_tracefs_folder(const char **out, struct usp_error *err)
{
	static const char *folder;
	if (!folder && tracefs_tracing_dir_is_mounted(false, &folder) != 1)
		return usp_fail(err, USP_E_NOT_FOUND,
				"tracepoints need tracefs, which is not mounted: run 'mount -t tracefs nodev "
				"/sys/kernel/tracing' as root");
	*out = folder;
	return USP_OK;
}
