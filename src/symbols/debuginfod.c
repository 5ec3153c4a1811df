#include "symbols/debuginfod.h"

#include <elfutils/debuginfod.h>
#include <unistd.h>

char *usp_debuginfod_fetch(const struct usp_build_id *build_id, bool debug_file)
{
	debuginfod_client *client = debuginfod_begin();
	if (!client)
		return NULL;
	char *path = NULL;
	int fd = (debug_file ? debuginfod_find_debuginfo : debuginfod_find_executable)(client, build_id->bytes,
										       build_id->size, &path);
	debuginfod_end(client);
	if (fd < 0)
		return NULL;
	close(fd);
	return path;
}
