/* What differs when a person is looking: width, colour, a pager, and progress. */
#pragma once

#include "export/text/report.h"

/** For standard output. Plain and unlimited if that is no terminal. */
struct usp_text_style cli_text_style(void);

/** Standard output or, if that is a terminal, a pipe to $PAGER. */
FILE *cli_pager_open(void);
/** Waits for the pager. Returns `status`, or USP_OK if the reader just left early. */
enum usp_status cli_pager_close(FILE *file, enum usp_status status);

/** An observer of events that shows their count on a terminal, once the work has taken a while. */
enum usp_status cli_progress_observe(void *context, const struct usp_event *event, struct usp_error *err);
