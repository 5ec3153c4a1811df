/* Reads CTF 1.8 and CTF 2 traces. */
#pragma once

#include "event/source.h"

/** Takes over the source, also when it fails. */
typedef enum usp_status usp_ctf_receiver(void *context, const char *path, struct usp_source *source,
					 struct usp_error *err);

/** The folders whose traces have been opened, by any path. All zero is empty. */
struct usp_ctf_opened {
	struct usp_map folders;
	size_t repeats; // How often one of them was passed over.
};

/** Opens each trace at or below a folder, if there is any that is not yet in `opened`. Folders that share a UUID are
 * one trace. The sources own the types and fields that they declare. */
enum usp_status usp_ctf_open_all(const char *path, const struct usp_source_options *options,
				 struct usp_ctf_opened *opened, usp_ctf_receiver *receive, void *context,
				 struct usp_error *err);

/** An entry of the environment of the first trace below a folder, for the caller to free; NULL if there is none. */
enum usp_status usp_ctf_first_setting(const char *path, const char *key, char **value, struct usp_error *err);
