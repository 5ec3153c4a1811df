/* For the static recorder, which has no json-c, and so finds no trace in any folder. */
#include "ctf/source.h"

static enum usp_status open_all(const char *path, const struct usp_source_options *options,
				struct usp_opened_folders *opened USP_UNUSED, usp_source_receiver *receive USP_UNUSED,
				void *context USP_UNUSED, struct usp_error *err USP_UNUSED)
{
	usp_notice(&options->notices, "%s: the static recorder reads no CTF traces", path);
	return USP_OK;
}

static enum usp_status first_setting(const char *path USP_UNUSED, const char *key USP_UNUSED, char **value,
				     struct usp_error *err USP_UNUSED)
{
	*value = NULL;
	return USP_OK;
}

const struct usp_reader usp_ctf_reader = {
	.is_recording = true,
	.marker_file = "metadata",
	.open_folders = open_all,
	.companion_ending = ".ctf",
	.first_setting = first_setting,
};
