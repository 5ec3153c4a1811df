/* For the static recorder, which has no json-c. */
#include "cli/message.h"
#include "cli/report_spans.h"
#include "export/text/report.h"

enum usp_status usp_report_write_json(const struct usp_report *report USP_UNUSED, FILE *file USP_UNUSED,
				      struct usp_error *err)
{
	return usp_fail(err, USP_E_UNSUPPORTED, "the static recorder writes no JSON: use --format csv");
}

int cli_report_spans(int count USP_UNUSED, char **operands USP_UNUSED, const char *span USP_UNUSED,
		     const char *sort USP_UNUSED, enum cli_report_format format USP_UNUSED)
{
	return cli_error("the static recorder has no --spans");
}
