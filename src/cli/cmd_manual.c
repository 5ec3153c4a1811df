#include "base/file.h"
#include "cli/generate.h"
#include "cli/message.h"
#include "cli/output.h"

static enum usp_status open_in(struct cli_output *output, struct usp_buffer *path, const char *folder,
			       const char *subfolder, const char *name, struct usp_error *err)
{
	path->count = 0;
	usp_buffer_printf(path, "%s/%s", folder, subfolder);
	USP_TRY(path->failed ? usp_fail_nomem(err) : usp_make_folders(usp_buffer_string(path), err));
	usp_buffer_printf(path, "/%s", name);
	return path->failed ? usp_fail_nomem(err) : cli_output_open(output, usp_buffer_string(path), err);
}

static enum usp_status write_all(const char *folder, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer path = { 0 };
	struct cli_output output;
	const struct cli_command *const *command = cli_commands;
	do { // The list's closing NULL stands for the overview.
		char name[64];
		snprintf(name, sizeof(name), "unspool%s%s.1", *command ? "-" : "", *command ? (*command)->name : "");
		USP_TRY(open_in(&output, &path, folder, "man/man1", name, err));
		cli_write_manual(*command, output.file);
		USP_TRY(cli_output_close(&output, USP_OK, err));
	} while (*command++);
	USP_TRY(open_in(&output, &path, folder, "bash-completion/completions", "unspool", err));
	cli_write_bash_completion(output.file);
	USP_TRY(cli_output_close(&output, USP_OK, err));
	USP_TRY(open_in(&output, &path, folder, "zsh/vendor-completions", "_unspool", err));
	cli_write_zsh_completion(output.file);
	return cli_output_close(&output, USP_OK, err);
}

static int run(int count, char **operands)
{
	struct usp_error err;
	if (count != 1)
		return cli_usage_error("give one folder");
	return write_all(operands[0], &err) == USP_OK ? CLI_SUCCESS : cli_fail(&err);
}

const struct cli_command cli_manual = {
	.name = "manual",
	.summary = "writes the manual pages, and completion for bash and zsh",
	.operands = "DIR",
	.details = "They are laid out as below /usr/share. An installation has them already.",
	.examples = "unspool manual ~/.local/share",
	.run = run,
};
