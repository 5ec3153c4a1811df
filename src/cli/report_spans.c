#include "cli/report_spans.h"

#include "cli/input.h"
#include "cli/message.h"
#include "export/span_table.h"

static enum usp_status report(const struct cli_input *input, const char *span, const char *sort,
			      enum cli_report_format format, struct usp_error *err)
{
	struct usp_spans_options options = { .span = span };
	const struct usp_filter_options *filter = cli_input_filter();
	if (!filter->during) { // Otherwise the filter has applied these.
		options.key = filter->span_key;
		options.where = filter->where;
	}
	USP_AUTO_DEINIT(usp_durations) struct usp_durations durations = { 0 };
	USP_TRY(usp_durations_init(&durations, input->trace, &options, sort, err));
	// As elsewhere, bad input is reported after what the good events before it gave.
	enum usp_status status = usp_durations_gather(&durations, input->trace, err);
	if (status == USP_E_NOMEM)
		return status;
	if (format == CLI_REPORT_JSON)
		USP_TRY(usp_span_table_json(&durations, stdout, err));
	else
		USP_TRY((format == CLI_REPORT_CSV ? usp_span_table_csv : usp_span_table_text)(&durations, stdout, err));
	return status;
}

int cli_report_spans(int count, char **operands, const char *span, const char *sort, enum cli_report_format format)
{
	struct cli_input input = { .no_stacks = true, .pairs_spans = true };
	int exit_status = cli_input_open(&input, count, operands);
	if (exit_status != CLI_SUCCESS)
		return exit_status;
	struct usp_error err;
	return cli_input_finish(&input, report(&input, span, sort, format, &err), &err);
}
