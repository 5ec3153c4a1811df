/* For the static recorder, which has no json-c, and so finds no trace in any folder. */
#include "ctf/source.h"

enum usp_status usp_ctf_open_all(const char *path, const struct usp_source_options *options,
				 struct usp_ctf_opened *opened USP_UNUSED, usp_ctf_receiver *receive USP_UNUSED,
				 void *context USP_UNUSED, struct usp_error *err USP_UNUSED)
{
	usp_notice(&options->notices, "%s: the static recorder reads no CTF traces", path);
	return USP_OK;
}

enum usp_status usp_ctf_first_setting(const char *path USP_UNUSED, const char *key USP_UNUSED, char **value,
				      struct usp_error *err USP_UNUSED)
{
	*value = NULL;
	return USP_OK;
}
