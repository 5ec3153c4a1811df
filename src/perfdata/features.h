/* Reads what describes a recording: its feature sections, and the records that stand for them in pipe mode. */
#pragma once

#include "perfdata/file.h"

/** Skips a feature that we do not use. What it keeps may point into `payload`. `offset` is for messages. */
enum usp_status usp_perf_feature_read(struct usp_perfdata *file, unsigned feature, struct usp_cursor payload,
				      uint64_t offset, struct usp_error *err);

/** Takes in a record that describes the recording, and sets *taken; leaves any other alone. */
enum usp_status usp_perf_feature_record(struct usp_perfdata *file, const struct usp_perf_record *record, bool *taken,
					struct usp_error *err);

/** An entry of old perf's table of event names. */
enum usp_status usp_perf_event_type_read(struct usp_perfdata *file, struct usp_cursor entry, struct usp_error *err);

/** A length, then that many bytes that hold a NUL-terminated text. */
const char *usp_perf_read_text(struct usp_cursor *cur);

/* The readers of single features. Each sets cur->failed where the payload is malformed, and returns false when out of
 * memory. */
bool usp_simpleperf_read_files(struct usp_perfdata *file, struct usp_cursor *cur);
bool usp_simpleperf_read_files2(struct usp_perfdata *file, struct usp_cursor *cur);
bool usp_simpleperf_read_meta(struct usp_perfdata *file, struct usp_cursor *cur);
bool usp_simpleperf_read_embedded_list(struct usp_perfdata *file, struct usp_cursor *cur);
bool usp_simpleperf_read_embedded_bytes(struct usp_perfdata *file, struct usp_cursor *cur);
bool usp_hiperf_read_symbols(struct usp_perfdata *file, struct usp_cursor *cur);
bool usp_hiperf_read_stack_tables(struct usp_perfdata *file, struct usp_cursor *cur);

/** Reads a count, then that many symbols of an address, a length and a name that `read_name` reads. */
bool usp_perf_read_symbols(struct usp_perfdata *file, struct usp_cursor *cur,
			   const char *(*read_name)(struct usp_cursor *cur), struct usp_perfdata_module *module);

/** Appends the name that simpleperf's meta information gives an event. False if it gives none. */
bool usp_simpleperf_event_name(const struct usp_perfdata *file, const struct perf_event_attr *attr,
			       struct usp_buffer *out);

/** What simpleperf's meta information says was lost. The kernel's share also has LOST records; its own has none. */
struct usp_simpleperf_losses {
	uint64_t in_kernel, in_recorder;
};

struct usp_simpleperf_losses usp_simpleperf_losses(const struct usp_perfdata *file);

/** Appends the chain that a hiperf sample names by `stack_id`, as words in this machine's byte order. */
void usp_hiperf_expand_stack(const struct usp_perfdata *file, int32_t pid, uint64_t stack_id, struct usp_buffer *out);
