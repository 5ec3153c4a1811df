/* The file that -o names. It takes the place of an earlier one only once it is whole. */
#pragma once

#include "base/buffer.h"

struct cli_output {
	FILE *file;
	const char *path;
	char *target, *temporary; // NULL if we write straight to the path.
	const struct cli_input *inputs;
	size_t input_count;
	bool is_input; // As cli_output_note_input found.
};

static inline bool cli_is_standard_output(const char *path)
{
	return !path || strcmp(path, "-") == 0;
}

/** Whether a path, which may be NULL, ends so in any letter case. */
bool cli_path_ends_with(const char *path, const char *ending);

/** Refuses to replace a recording or a binary, or to write among the files of a trace. */
enum usp_status cli_output_open(struct cli_output *output, const char *path, struct usp_error *err);

struct cli_input;

/** The same for a command that reads events: it also refuses to replace any file that those `count` inputs lead it to
 *  read. They stay open until the output is closed. A `secret` file can be read by its owner alone. */
enum usp_status cli_output_open_for(struct cli_output *output, const char *path, const struct cli_input *inputs,
				    size_t count, bool secret, struct usp_error *err);

/** Tells a struct cli_output of one more file that the command has read, and which it must not replace. */
void cli_output_note_input(void *output, const char *path);

/** Keeps the file if `status` is USP_OK and all of it was written. Returns the final status. */
enum usp_status cli_output_close(struct cli_output *output, enum usp_status status, struct usp_error *err);
