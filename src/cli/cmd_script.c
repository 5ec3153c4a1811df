#include "cli/export.h"
#include "cli/input.h"
#include "cli/profile_options.h"

static int run(int count, char **operands)
{
	return cli_export_inputs(usp_format_named("perf-script"), &(struct cli_export_options){ 0 }, count, operands);
}

const struct cli_command cli_script = {
	.name = "script",
	.summary = "each sample as perf script shows it; short for export --format perf-script",
	.operands = "[INPUT...]",
	.examples = "unspool script | stackcollapse-perf.pl",
	.options = { cli_profile_option_table, cli_input_options },
	.run = run,
};
