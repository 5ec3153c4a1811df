/* The print format of a kernel tracepoint, which libtraceevent runs. */
#pragma once

#include "event/event.h"

struct tep_event;
struct usp_print_format;

/** NULL if the format cannot be run, or memory is short. Otherwise it takes over the event's tep_handle. */
struct usp_print_format *usp_print_format_create(struct tep_event *event);
void usp_print_format_destroy(struct usp_print_format *format);

/** The wording of one sample's RAW bytes, which must stay in place. It is valid until the next call. */
struct usp_wording *usp_print_format_bind(struct usp_print_format *format, const void *raw, size_t size);
