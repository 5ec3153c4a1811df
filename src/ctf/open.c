#include "ctf/source.h"

enum usp_status usp_ctf_open_all(const char *path, const struct usp_source_options *options USP_UNUSED,
				 usp_ctf_receiver *receive USP_UNUSED, void *context USP_UNUSED, struct usp_error *err)
{
	return usp_fail(err, USP_E_UNSUPPORTED, "%s: this build reads no CTF", path);
}
