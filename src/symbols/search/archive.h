/* Copies the files of modules into a folder, laid out so that a search of it as a symfs folder finds them.
 * No copy is open to users who could not read its source. */
#pragma once

#include "base/file.h"
#include "base/table.h"
#include "symbols/module.h"

struct usp_archive {
	const char *folder;
	struct usp_notices notices; // Told of each file that is missing, or that another is in the way of.

	size_t file_count;
	uint64_t bytes;
	struct usp_map added; // By the index of a module.
};

/** Does nothing for a module that was added before. Never replaces a file. */
enum usp_status usp_archive_add(struct usp_archive *archive, struct usp_module *module, struct usp_error *err);
void usp_archive_deinit(struct usp_archive *archive);
