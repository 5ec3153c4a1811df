/* Events, and the types and fields that describe them. Part of libunspool; <unspool/trace.h> is where they come from.
 *
 * Everything here belongs to its trace and is released with it, except that an event and the text read from it are
 * valid only until the trace moves on. Use a trace and all that belongs to it from one thread at a time. A function
 * that takes an index or a name yields NULL or false if there is no such item, so a list ends at its first NULL. */
#ifndef UNSPOOL_EVENT_H
#define UNSPOOL_EVENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <unspool/unwind.h>

#ifdef __cplusplus
extern "C" {
#endif

struct usp_event;
struct usp_event_type;
struct usp_facility;
struct usp_field;
struct usp_type;

/* Types */

enum usp_type_class {
	USP_TYPE_SIGNED = 0,
	USP_TYPE_UNSIGNED = 1,
	USP_TYPE_FLOAT = 2,
	USP_TYPE_STRING = 3,
	USP_TYPE_ENUM = 4,
	USP_TYPE_ARRAY = 5,
	USP_TYPE_SEQUENCE = 6,
	USP_TYPE_STRUCT = 7,
	USP_TYPE_VARIANT = 8,
	USP_TYPE_OPTIONAL = 9,
	USP_TYPE_BOOL = 10,
	USP_TYPE_BLOB = 11,
};

/** "" for a type that was declared without one. */
USP_API const char *usp_type_name(const struct usp_type *type);
USP_API enum usp_type_class usp_type_class_of(const struct usp_type *type);
/** In bits; 0 where it varies. For a sequence, the size of its length. */
USP_API uint64_t usp_type_size(const struct usp_type *type);
/** What an array, a sequence or an optional holds. */
USP_API const struct usp_type *usp_type_element(const struct usp_type *type);
/** The elements of an array, the members of a structure, the options of a variant or the entries of an enumeration. */
USP_API uint64_t usp_type_length(const struct usp_type *type);
/** A member of a structure or an option of a variant. `name` may be NULL. */
USP_API const struct usp_type *usp_type_member(const struct usp_type *type, size_t index, const char **name);
USP_API const struct usp_type *usp_type_find_member(const struct usp_type *type, const char *name);

/** An enumeration's integer type. If it is signed, the values below are int64_t, cast. */
USP_API const struct usp_type *usp_enum_container(const struct usp_type *type);
/** True if the entries are ranges of bit numbers, and a label applies when any of its bits is set. */
USP_API bool usp_enum_is_flags(const struct usp_type *type);
/** The label of an entry, in order of declaration. Its range includes both ends; ranges may overlap. */
USP_API const char *usp_enum_entry(const struct usp_type *type, size_t index, uint64_t *low, uint64_t *high);
/** Stores up to `capacity` labels of a value, each once, in order of declaration. Returns how many there are. */
USP_API size_t usp_enum_labels(const struct usp_type *type, uint64_t value, const char **labels, size_t capacity);

/* Facilities (providers or subsystems) and event types */

/** "" for the facility of the events whose names have no colon. */
USP_API const char *usp_facility_name(const struct usp_facility *facility);
USP_API const struct usp_event_type *usp_facility_event_type(const struct usp_facility *facility, size_t id);

/** In full, as in "app:request_begin". */
USP_API const char *usp_event_type_name(const struct usp_event_type *type);
/** "" if there is none. */
USP_API const char *usp_event_type_description(const struct usp_event_type *type);
USP_API const struct usp_facility *usp_event_type_facility(const struct usp_event_type *type);
/** Both ids count from 0 without gaps. */
USP_API size_t usp_event_type_id(const struct usp_event_type *type);
USP_API size_t usp_event_type_id_in_facility(const struct usp_event_type *type);
/** A structure, and its field. Both are NULL for an event without a payload. */
USP_API const struct usp_type *usp_event_type_payload(const struct usp_event_type *type);
USP_API const struct usp_field *usp_event_type_root(const struct usp_event_type *type);
/** A member of the payload or else of a context, by its name. */
USP_API const struct usp_field *usp_event_type_find_field(const struct usp_event_type *type, const char *name);

/* Fields: the places at which types occur in one event type. Look a field up once, then read it from each event. */

USP_API const char *usp_field_name(const struct usp_field *field);
USP_API const struct usp_type *usp_field_type(const struct usp_field *field);
/** Bits from the start of the root field, as stored; -1 where that varies. */
USP_API int64_t usp_field_offset(const struct usp_field *field);
/** A member or an option. An array, a sequence and an optional have one nested field, at index 0. */
USP_API const struct usp_field *usp_field_child(const struct usp_field *field, size_t index);
USP_API const struct usp_field *usp_field_find_child(const struct usp_field *field, const char *name);
/** Picks the element that the nested field of an array or a sequence stands for, in all events. At first it is 0. */
USP_API void usp_field_select(const struct usp_field *field, uint64_t index);

/* Events */

USP_API const struct usp_event_type *usp_event_type_of(const struct usp_event *event);

/* Each is false, and leaves the result alone, if the event lacks the value. */
USP_API bool usp_event_time(const struct usp_event *event, int64_t *ns);
USP_API bool usp_event_pid(const struct usp_event *event, int32_t *pid);
USP_API bool usp_event_tid(const struct usp_event *event, int32_t *tid);
USP_API bool usp_event_cpu(const struct usp_event *event, int32_t *cpu);
USP_API bool usp_event_period(const struct usp_event *event, uint64_t *period);
/** The thread's name, or NULL. Lives as long as the trace. */
USP_API const char *usp_event_comm(const struct usp_event *event);
/** The call stack, leaf first. Returns its depth. */
USP_API size_t usp_event_stack(const struct usp_event *event, const uint64_t **addresses);
/** Why the stack ends where it does. Only USP_END_ROOT says that no outer caller is missing. */
USP_API enum usp_unwind_end usp_event_stack_end(const struct usp_event *event);

/* Each is false if the field is of another event type or class, or is absent from this event: an option that was not
 * chosen, or an element past the end. Integers, enumerations and booleans read as either integer, as by a cast. */
USP_API bool usp_event_read_unsigned(const struct usp_event *event, const struct usp_field *field, uint64_t *value);
USP_API bool usp_event_read_signed(const struct usp_event *event, const struct usp_field *field, int64_t *value);
USP_API bool usp_event_read_float(const struct usp_event *event, const struct usp_field *field, double *value);
/** A string or a blob. No NUL follows the bytes. */
USP_API bool usp_event_read_bytes(const struct usp_event *event, const struct usp_field *field, const char **bytes,
				  size_t *size);
/** The number of elements of an array, a sequence or an optional; the index of a variant's chosen option. */
USP_API bool usp_event_read_length(const struct usp_event *event, const struct usp_field *field, uint64_t *length);

#ifdef __cplusplus
}
#endif
#endif
