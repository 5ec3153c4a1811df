/* Ends the spans that never ended, by what the inputs tell of their threads apart from their events. */
#pragma once

#include "trace/spans.h"
#include "trace/timeline.h"

/** Call it once all events have been fed. If some span is unfinished, this reads the records of each recording once
 *  more, unless that is a pipe. */
enum usp_status usp_finish_spans(const struct usp_timeline *timeline, struct usp_spans *spans, struct usp_error *err);

/** Whether the input may have events that the spans have a use for. */
bool usp_input_holds_spans(const struct usp_input *input, struct usp_spans *spans);
