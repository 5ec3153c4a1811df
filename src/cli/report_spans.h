/* `report --spans`: how long spans took. */
#pragma once

enum cli_spans_format {
	CLI_SPANS_TEXT,
	CLI_SPANS_JSON,
	CLI_SPANS_CSV,
};

/** Opens the inputs itself, with cli_input_options, and returns the exit status. `span` is as for --during, or "*" for
 *  every pair. `sort` is NULL or the value of --sort. */
int cli_report_spans(int count, char **operands, const char *span, const char *sort, enum cli_spans_format format);
