#include "cli/input.h"
#include "cli/message.h"
#include "export/text/print.h"

static int jsonl;
static struct usp_print_options print_options;

static const struct cli_option options[] = {
	{ "format", 0, "text|jsonl", "babeltrace2's layout, or a JSON object on each line (text)", .choice = &jsonl },
	{ "clock-gmt", 0, NULL, "show times of day in UTC", .on = &print_options.clock_gmt },
	{ "clock-seconds", 0, NULL, "show seconds on the input's clock, as --time takes them",
	  .on = &print_options.clock_seconds },
	{ "no-delta", 0, NULL, "leave out the time since the event before", .on = &print_options.no_delta },
	{ 0 },
};

static int run(int count, char **operands)
{
	struct cli_input input = { .no_threads = !jsonl };
	int exit_status = cli_input_open(&input, count, operands);
	if (exit_status != CLI_SUCCESS)
		return exit_status;
	struct usp_error err;
	enum usp_status status = jsonl ? usp_print_jsonl(input.trace, stdout, &err)
				       : usp_print_text(input.trace, &print_options, stdout, &err);
	unsigned long long lost = usp_trace_lost(input.trace), packets = usp_trace_lost_packets(input.trace);
	if (lost || packets)
		cli_notice("warning: %llu events and %llu packets were lost while recording", lost, packets);
	return cli_input_finish(&input, status, &err);
}

const struct cli_command cli_print = {
	.name = "print",
	.summary = "print each event, in time order",
	.operands = "[INPUT...]",
	.details = "Several inputs are merged on the clock of the first.",
	.examples = "unspool print ~/lttng-traces/session\n"
		    "unspool print --event 'sched_*' --where 'next_comm == \"kworker*\"' trace\n"
		    "unspool print --time 99%, --format jsonl perf.data trace",
	.options = { options, cli_input_options },
	.run = run,
};
