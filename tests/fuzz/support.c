#include "support.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static void give_up(const char *path)
{
	perror(path);
	abort();
}

const char *fuzz_folder(void)
{
	static char folder[PATH_MAX / 2];
	if (!*folder) {
		const char *parent = getenv("TMPDIR");
		snprintf(folder, sizeof(folder), "%s/unspool-fuzz-XXXXXX", parent ? parent : "/tmp");
		if (!mkdtemp(folder))
			give_up(folder);
	}
	return folder;
}

const char *fuzz_file(const char *name, const void *data, size_t size)
{
	static char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", fuzz_folder(), name);
	FILE *file = fopen(path, "wb");
	if (!file || (size && fwrite(data, size, 1, file) != 1) || fclose(file))
		give_up(path);
	return path;
}
