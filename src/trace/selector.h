/* Picks one value out of any event: a built-in name (event, time, pid, tid, cpu, comm, period), `fields.a.b[2]` of the
 * payload, `context.a`, or a bare `a.b` of either. */
#pragma once

#include "base/buffer.h"
#include "event/catalog.h"

struct usp_selector;

/** Fails with USP_E_INVALID, and the nearest names, if no event type of the catalog has the field. */
enum usp_status usp_selector_create(const struct usp_catalog *catalog, const char *expression,
				    struct usp_selector **out, struct usp_error *err);
/** For the member of a payload that has exactly this name, which may hold dots and brackets. */
enum usp_status usp_selector_create_for_payload(const struct usp_catalog *catalog, const char *name,
						struct usp_selector **out, struct usp_error *err);
void usp_selector_destroy(struct usp_selector *selector);
USP_DEFINE_AUTO(usp_selector)

/** The field that it names in an event type, or NULL. Within a variant, the first of those that it may name. */
const struct usp_field *usp_selector_field(const struct usp_selector *selector, const struct usp_event_type *type);

/* Each is false if the event lacks the value. */

/** A variant or an optional stands for what it holds. */
bool usp_selector_read(struct usp_selector *selector, const struct usp_event *event, struct usp_datum *out);
/** Also false for what is no number. A float is rounded; what is out of range becomes the nearest value. */
bool usp_selector_integer(struct usp_selector *selector, const struct usp_event *event, int64_t *out);
/** Appends the value as a table shows it: a bare string, which may hold any bytes; an enumeration's labels, or else its
 *  number. */
bool usp_selector_text(struct usp_selector *selector, const struct usp_event *event, struct usp_buffer *out);
/** The same, for a value in hand. */
void usp_datum_text(const struct usp_datum *datum, struct usp_buffer *out);
