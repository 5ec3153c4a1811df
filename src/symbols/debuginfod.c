/* The library is loaded on first use, as libdw itself loads it: with curl and TLS it brings some thirty others, which
 * would treble the start-up time of every command. */
#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <unistd.h>

#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

enum usp_status usp_debuginfod_fetch(const struct usp_build_id *build_id, bool debug_file, char **path,
				     struct usp_error *err)
{
	void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY | RTLD_NODELETE);
	if (!library)
		return usp_fail(err, USP_E_UNSUPPORTED, "DEBUGINFOD_URLS needs %s", dlerror());
	debuginfod_client *client = FUNCTION(library, debuginfod_begin)();
	__auto_type find = debug_file ? FUNCTION(library, debuginfod_find_debuginfo)
				      : FUNCTION(library, debuginfod_find_executable);
	int fd = client ? find(client, build_id->bytes, build_id->size, path) : -1;
	if (client)
		FUNCTION(library, debuginfod_end)(client);
	dlclose(library);
	if (fd < 0)
		return usp_fail(err, USP_E_NOT_FOUND, "no server has it");
	close(fd);
	return USP_OK;
}
