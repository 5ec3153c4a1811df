/* What a format of input provides: a row of the table in trace/readers.c.
 * An input is either one file, which a probe knows by its first bytes, or a folder with a file of a certain name. */
#pragma once

#include "base/table.h"
#include "event/source.h"

struct usp_intake;

/** Takes over the source, also when it fails. */
typedef enum usp_status usp_source_receiver(void *context, const char *path, struct usp_source *source,
					    struct usp_error *err);

/** The folders that have been opened as inputs, by any path. All zero is empty. */
struct usp_opened_folders {
	struct usp_map folders;
	size_t repeats; // How often one of them was passed over.
};

struct usp_reader {
	const char *name; // As the list of formats shows it; NULL to leave it out of that.
	/** Its files hold what happened, not another tool's summary of it. */
	bool is_recording;

	/* For a format of single files. */

	size_t probe_size;
	/** `start` is the first `probe_size` bytes or more, decompressed, or else the whole file. It is not empty. */
	bool (*probe)(const uint8_t *start, size_t size);
	/** A failure names the file. The source does not keep the intake. */
	enum usp_status (*open)(struct usp_intake *intake, const struct usp_source_options *options,
				struct usp_source **out, struct usp_error *err);
	/** Optional. Whether a file with this start may be an export of ours, which a new export may replace. */
	bool (*may_be_export)(const uint8_t *start, size_t size);
	/** Optional. A folder whose file of this name passes the probe is one input. */
	const char *main_file;

	/* For a format of folders. */

	const char *marker_file; // Each of its folders has a file of this name.
	/** Opens each input at or below a folder that is not yet in `opened`. */
	enum usp_status (*open_folders)(const char *path, const struct usp_source_options *options,
					struct usp_opened_folders *opened, usp_source_receiver *receive, void *context,
					struct usp_error *err);
	/** Optional. The folder that has a recording's path and this ending was recorded with it. */
	const char *companion_ending;
	/** With `companion_ending`: a setting of the first input below a folder, for the caller to free, or NULL. */
	enum usp_status (*first_setting)(const char *path, const char *key, char **value, struct usp_error *err);
};
