/* What `export` shares with the commands that are short for it. */
#pragma once

#include "export/formats.h"

typedef enum usp_status cli_exporter(struct usp_export *job, struct usp_error *err);

/** Opens the inputs, and writes them to `path`, which may be NULL for standard output. Returns the exit status. */
int cli_export_inputs(cli_exporter *write, const char *path, const char *title, int count, char **operands);

extern bool cli_export_no_source;
#define CLI_NO_SOURCE_OPTION                                                                         \
	{                                                                                            \
		"no-source", 0, NULL, "quote no source lines in a page", .on = &cli_export_no_source \
	}
