/* The payloads of kernel tracepoints, as typed fields. */
#pragma once

#include "event/catalog.h"

/** The formats that one recording carries. */
struct usp_tracepoints;
/** One of them, ready to decode. It belongs to its set. */
struct usp_tracepoint_format;

/** NULL when out of memory. */
struct usp_tracepoints *usp_tracepoints_create(void);
void usp_tracepoints_destroy(struct usp_tracepoints *set);

/** Adds the formats in perf's tracing data, which starts with the bytes 17 08 44. The data is copied. */
enum usp_status usp_tracepoints_add_data(struct usp_tracepoints *set, const void *data, size_t size,
					 struct usp_error *err);
/** Adds the text of one tracefs `format` file, of a machine with this host's byte order and word size. */
enum usp_status usp_tracepoints_add_format(struct usp_tracepoints *set, const char *system, const char *text,
					   size_t size, struct usp_error *err);

/** Prepares the format whose ID is attr.config. *out is NULL if there is no such format, or it cannot be parsed. */
enum usp_status usp_tracepoints_find(struct usp_tracepoints *set, uint64_t config, struct usp_catalog *catalog,
				     struct usp_tracepoint_format **out, struct usp_error *err);

/** "system:event". */
const char *usp_tracepoint_name(const struct usp_tracepoint_format *tracepoint);

/** Gives a declared event type the tracepoint's fields. From then on each of its events needs usp_tracepoint_decode. */
void usp_tracepoint_describe(const struct usp_tracepoint_format *tracepoint, struct usp_event_type *type);

/** Sets the event's payload from a sample's RAW bytes, which must stay in place while the event is in use. If they are
 *  absent or too short for the format, the event has no payload. */
void usp_tracepoint_decode(struct usp_tracepoint_format *tracepoint, const void *raw, size_t size,
			   struct usp_event *event);
