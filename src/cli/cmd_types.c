#include "cli/input.h"
#include "export/text/print_info.h"

static int json;

static const struct cli_option options[] = {
	{ "format", 0, "text|json", "how to write the tree (text)", .choice = &json },
	{ 0 },
};

static int run(int count, char **operands)
{
	struct cli_input input = { .no_stacks = true, .no_threads = true };
	int exit_status = cli_input_open(&input, count, operands);
	if (exit_status != CLI_SUCCESS)
		return exit_status;
	struct usp_error err;
	return cli_input_finish(&input, (json ? usp_print_types_json : usp_print_types_text)(input.trace, stdout, &err),
				&err);
}

const struct cli_command cli_types = {
	.name = "types",
	.summary = "show facilities, event types, their fields and global types",
	.operands = "[INPUT...]",
	.details = "Lists what the inputs declare, whether or not it occurs. --event picks among the event types.",
	.examples = "unspool types trace\n"
		    "unspool types --event 'app:*' --format json trace",
	.options = { options, cli_input_options },
	.run = run,
};
