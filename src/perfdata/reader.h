/* Reads all records of a recording in time order. Those that describe the recording go into its struct usp_perfdata. */
#pragma once

#include "perfdata/file.h"

struct usp_perf_reader;

/** Reads ahead as far as the first sample, so that the events and features of a pipe are known.
 *  A recording that is not on a pipe can have several readers. */
enum usp_status usp_perf_reader_create(struct usp_perfdata *file, struct usp_perf_reader **out, struct usp_error *err);
void usp_perf_reader_destroy(struct usp_perf_reader *reader);
USP_DEFINE_AUTO(usp_perf_reader)

/** The caller deinitialises the record. At the end, out->data is NULL. A fault in the file is reported after the
 * records that came before it. */
enum usp_status usp_perf_reader_next(struct usp_perf_reader *reader, struct usp_perf_record *out,
				     struct usp_error *err);
