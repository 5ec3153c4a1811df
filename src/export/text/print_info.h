/* What `info` and `types` write. */
#pragma once

#include "base/buffer.h"
#include "trace/trace.h"

/** Reads the whole trace. If that fails, what came before is still written. */
enum usp_status usp_print_info(struct usp_trace *trace, bool json, FILE *file, struct usp_error *err);

enum usp_status usp_print_types_text(const struct usp_trace *trace, FILE *file, struct usp_error *err);
enum usp_status usp_print_types_json(const struct usp_trace *trace, FILE *file, struct usp_error *err);
