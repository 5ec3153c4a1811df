/* The table of `report --spans`. */
#pragma once

#include "trace/durations.h"

enum usp_status usp_span_table_text(const struct usp_durations *durations, FILE *file, struct usp_error *err);
enum usp_status usp_span_table_json(const struct usp_durations *durations, FILE *file, struct usp_error *err);
enum usp_status usp_span_table_csv(const struct usp_durations *durations, FILE *file, struct usp_error *err);
