#include "symbols/debuginfod.h"

#include <elfutils/debuginfod.h>
#include <unistd.h>

#include "elf/library.h"

enum usp_status usp_debuginfod_fetch(const struct usp_build_id *build_id, bool debug_file, char **path,
				     struct usp_error *err)
{
	void *library;
	USP_TRY(usp_library_load(USP_LIBDEBUGINFOD, &library, err));
	debuginfod_client *client = USP_LOADED(library, debuginfod_begin)();
	__auto_type find = debug_file ? USP_LOADED(library, debuginfod_find_debuginfo)
				      : USP_LOADED(library, debuginfod_find_executable);
	int fd = client ? find(client, build_id->bytes, build_id->size, path) : -1;
	if (client)
		USP_LOADED(library, debuginfod_end)(client);
	if (fd < 0)
		return usp_fail(err, USP_E_NOT_FOUND, "no server has it");
	close(fd);
	return USP_OK;
}
