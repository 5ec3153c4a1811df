/* `report --spans`: how long spans took. */
#pragma once

/** The choices of report's --format. */
enum cli_report_format {
	CLI_REPORT_TEXT,
	CLI_REPORT_JSON,
	CLI_REPORT_CSV,
};

/** Opens the inputs itself, with cli_input_options, and returns the exit status. `span` is as for --during, or "*" for
 *  every pair. `sort` is NULL or the value of --sort. */
int cli_report_spans(int count, char **operands, const char *span, const char *sort, enum cli_report_format format);
