#include "record/rotation.h"

#include <stdio.h>

#include "base/clock.h"

/* PATH.YYYYMMDDhhmmssCC, as perf names them, so that names sort by time. */
static char *next_file_name(const char *path)
{
	for (uint64_t hundredths = usp_clock_read(CLOCK_REALTIME) / (USP_NS_PER_S / 100);; hundredths++) {
		time_t seconds = hundredths / 100;
		char stamp[32], *name;
		strftime(stamp, sizeof(stamp), "%Y%m%d%H%M%S", localtime_r(&seconds, &(struct tm){ 0 }));
		if (asprintf(&name, "%s.%s%02u", path, stamp, (unsigned)(hundredths % 100)) < 0)
			return NULL;
		if (access(name, F_OK) != 0)
			return name;
		free(name);
	}
}

enum usp_status usp_rotation_next(struct usp_rotation *rotation, const char **out, struct usp_error *err)
{
	USP_AUTO_FREE char *name = next_file_name(rotation->path);
	if (!name || !usp_vec_push(&rotation->files, name))
		return usp_fail_nomem(err);
	*out = USP_MOVE(name);
	return USP_OK;
}

enum usp_status usp_rotation_prune(struct usp_rotation *rotation, struct usp_error *err USP_UNUSED)
{
	if (rotation->most_files && rotation->files.count > rotation->most_files) {
		unlink(rotation->files.items[0]);
		free(rotation->files.items[0]);
		memmove(rotation->files.items, rotation->files.items + 1, --rotation->files.count * sizeof(char *));
	}
	return USP_OK;
}

void usp_rotation_deinit(struct usp_rotation *rotation)
{
	USP_FOR_EACH(name, &rotation->files)
		free(*name);
	usp_vec_deinit(&rotation->files);
}
