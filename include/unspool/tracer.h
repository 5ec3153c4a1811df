/* Typed events from inside a program, written as a CTF trace. Part of libunspool-rt. For C and C++, with GCC or Clang.
 *
 *	USP_ENUM(http_status, uint16_t, USP_VALUE("OK", 200), USP_RANGE("CLIENT_ERROR", 400, 499));
 *	USP_EVENT(app, answer, "A request was answered", USP_STRING(path), USP_ENUM_FIELD(http_status, status));
 *	...
 *	usp_emit(app, answer, "/index", 200);
 *
 * A program traces when UNSPOOL_TRACE names a folder, or once it calls usp_tracer_start. If the trace that the
 * variable asks for cannot start, one line on standard error says why. Any thread may call anything here.
 * A signal handler may use usp_emit, usp_enabled, usp_scope and usp_tracepoint_write, which keep errno.
 *
 * With UNSPOOL_NO_TRACING defined, arguments are still checked, but no code is made and the library is not needed. */
#ifndef UNSPOOL_TRACER_H
#define UNSPOOL_TRACER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <unspool/base.h>
#include <unspool/tracer_macros.h>

/* Declarations. They stand at file scope, also in a header that several files include. */

/** USP_EVENT(provider, name, "description", fields...) declares "provider:name", with up to 16 fields. */
#define USP_EVENT(provider, name, ...) USP_EVENT_(provider##_##name##_usp, #provider, #name, __VA_ARGS__)

/** Declares "provider:name_begin", which has the fields, and "provider:name_end", for usp_scope. */
#define USP_SPAN(provider, name, ...)                                                      \
	USP_EVENT_(provider##_##name##_begin_usp, #provider, #name "_begin", __VA_ARGS__); \
	USP_EVENT_(provider##_##name##_end_usp, #provider, #name "_end", USP_FIRST_(__VA_ARGS__, ~))

/** An enumeration over an integer type. A range includes both ends; one that holds no value is left out. */
#define USP_ENUM(name, container, ...) USP_ENUM_(name##_usp, #name, container, __VA_ARGS__)
#define USP_VALUE(label, value) USP_RANGE(label, value, value)
#define USP_RANGE(label, low, high) \
	USP_BRACES_(sizeof(struct usp_entry_decl), 0, (uint64_t)(low), (uint64_t)(high), label)

/** Defines `struct name`, with a member for each of up to 16 fields. A sequence adds `size_t NAME_count`. */
#define USP_STRUCT(name, ...) USP_STRUCT_(name, name##_usp, #name, __VA_ARGS__)

/* Fields. X is unsigned, and shown in hex. */
#define USP_I8(name) USP_SCALAR_(int8_t, name, usp_##name, #name, USP_KIND_SIGNED)
#define USP_I16(name) USP_SCALAR_(int16_t, name, usp_##name, #name, USP_KIND_SIGNED)
#define USP_I32(name) USP_SCALAR_(int32_t, name, usp_##name, #name, USP_KIND_SIGNED)
#define USP_I64(name) USP_SCALAR_(int64_t, name, usp_##name, #name, USP_KIND_SIGNED)
#define USP_U8(name) USP_SCALAR_(uint8_t, name, usp_##name, #name, USP_KIND_UNSIGNED)
#define USP_U16(name) USP_SCALAR_(uint16_t, name, usp_##name, #name, USP_KIND_UNSIGNED)
#define USP_U32(name) USP_SCALAR_(uint32_t, name, usp_##name, #name, USP_KIND_UNSIGNED)
#define USP_U64(name) USP_SCALAR_(uint64_t, name, usp_##name, #name, USP_KIND_UNSIGNED)
#define USP_X8(name) USP_SCALAR_(uint8_t, name, usp_##name, #name, USP_KIND_HEX)
#define USP_X16(name) USP_SCALAR_(uint16_t, name, usp_##name, #name, USP_KIND_HEX)
#define USP_X32(name) USP_SCALAR_(uint32_t, name, usp_##name, #name, USP_KIND_HEX)
#define USP_X64(name) USP_SCALAR_(uint64_t, name, usp_##name, #name, USP_KIND_HEX)
#define USP_F32(name) USP_SCALAR_(float, name, usp_##name, #name, USP_KIND_FLOAT)
#define USP_F64(name) USP_SCALAR_(double, name, usp_##name, #name, USP_KIND_FLOAT)
/** NULL is written as "(null)". A string longer than USP_MAX_STRING bytes is cut, between characters. */
#define USP_STRING(name) USP_SCALAR_(const char *, name, usp_##name, #name, USP_KIND_STRING)
#define USP_ENUM_FIELD(type, name) \
	(VALUE, type##_usp_container, name, usp_##name, #name, USP_KIND_DECLARED, &type##_usp_type, 0)
/** Takes a `const struct type *`. NULL is written as zeros. */
#define USP_STRUCT_FIELD(type, name) \
	(STRUCT, struct type, name, usp_##name, #name, USP_KIND_DECLARED, &type##_usp_type, 0)
/** Takes a pointer to `length` numbers of a C type. NULL is written as zeros. */
#define USP_ARRAY(element, name, length) (ARRAY, element, name, usp_##name, #name, USP_KIND_OF_(element), NULL, length)
/** Takes two arguments: a pointer to numbers of a C type, and how many there are. NULL is written as none. */
#define USP_SEQUENCE(element, name) (SEQUENCE, element, name, usp_##name, #name, USP_KIND_OF_(element), NULL, 0)

#define USP_MAX_STRING 65535
/** An event that takes more bytes is dropped, and counted as lost. */
#define USP_MAX_EVENT_SIZE (16 << 20)

/* Emitting. */

/** Writes an event. If it is disabled, this is a load and a branch, and the arguments are not evaluated. */
#define usp_emit(provider, /* name, arguments */...) USP_EMIT_NAMED_(provider##_##__VA_ARGS__, 0)

/** Guards work that only an event needs. */
#define usp_enabled(provider, name) USP_ENABLED_(provider##_##name##_usp)

/** Emits name_begin now, and name_end, which has no fields, when the enclosing block is left. */
#define usp_scope(provider, /* name, arguments */...) USP_SCOPE_NAMED_(provider##_##__VA_ARGS__, 0)

#ifdef __cplusplus
extern "C" {
#endif

/* Control. */

/** A list of globs has commas between them, as in "app:*,db:query". Nothing here is kept. */
struct usp_tracer_options {
	uint32_t size;		 // Set to sizeof(struct usp_tracer_options).
	uint32_t ring_megabytes; // If not 0, older events are deleted to keep at most this much.
	const char *folder;	 // Is created if need be. Each process writes a new folder within it.
	const char *events;	 // Those that are enabled at first. NULL is all.
	const char *stacks;	 // Those that carry a call stack. NULL is none.
};

#ifndef UNSPOOL_NO_TRACING
/** USP_E_EXISTS if the program is tracing already, as it is when UNSPOOL_TRACE is set. */
USP_API enum usp_status usp_tracer_start(const struct usp_tracer_options *options, struct usp_error *err);

/** Disables every event. A trace is whole without this. */
USP_API void usp_tracer_stop(void);

/** Switches the events that match, and those that are declared later, until the tracer stops. */
USP_API enum usp_status usp_tracer_enable(const char *globs, bool enabled, struct usp_error *err);

/** USP_OK while tracing. Otherwise USP_E_NOT_FOUND, or why the trace that UNSPOOL_TRACE asks for could not start. */
USP_API enum usp_status usp_tracer_status(struct usp_error *err);
#else
#define usp_tracer_start(options, err) ((void)(options), usp_compiled_away_(err))
#define usp_tracer_stop() ((void)0)
#define usp_tracer_enable(globs, enabled, err) ((void)(globs), (void)(enabled), usp_compiled_away_(err))
#define usp_tracer_status(err) usp_compiled_away_(err)

static inline enum usp_status usp_compiled_away_(struct usp_error *err)
{
	static const struct usp_error why = { USP_E_UNSUPPORTED, "the program was built without tracing" };
	if (err)
		*err = why;
	return why.status;
}
#endif

/* Declarations at run time, which is what the macros make. An event's values are passed in a record: any block of
 * memory, in which each field has an offset. Set each `size` to the sizeof its struct; it is also the step from one
 * item of a list to the next. In the name of a field or a type, what a C identifier cannot hold becomes '_'. */

enum usp_field_kind {
	USP_KIND_SIGNED = 0,
	USP_KIND_UNSIGNED = 1,
	USP_KIND_HEX = 2,
	USP_KIND_FLOAT = 3,
	USP_KIND_STRING = 4,   // A const char *.
	USP_KIND_DECLARED = 5, // An enumeration or a structure.
};

/** What the record holds at a field's offset. */
enum usp_field_shape {
	USP_SHAPE_VALUE = 0,
	USP_SHAPE_POINTER = 1, // To one value.
	USP_SHAPE_ARRAY = 2,
	USP_SHAPE_ARRAY_POINTER = 3,
	USP_SHAPE_SEQUENCE = 4, // A pointer to values, and after it their number as a size_t.
};

struct usp_field_decl {
	uint32_t size;
	uint32_t kind;	 // An enum usp_field_kind.
	uint32_t shape;	 // An enum usp_field_shape.
	uint32_t width;	 // The sizeof one value.
	uint32_t offset; // Within the record or the structure.
	uint32_t length; // Of an array.
	const char *name;
	const struct usp_type_decl *type; // For USP_KIND_DECLARED.
};

struct usp_entry_decl {
	uint32_t size;
	uint32_t reserved;  // 0.
	uint64_t low, high; // Cast from int64_t if the enumeration is signed.
	const char *label;
};

/** Equal declarations are one type. One that differs from an earlier one of its name is written as NAME_2. */
struct usp_type_decl {
	uint32_t size;
	uint32_t kind;	// An enumeration's container: signed, unsigned or hex. USP_KIND_DECLARED for a structure.
	uint32_t width; // The sizeof the container or the structure.
	uint32_t count; // Of `entries` or of `fields`.
	const char *name;
	const struct usp_entry_decl *entries;
	const struct usp_field_decl *fields;
};

struct usp_event_decl {
	uint32_t size;
	uint32_t field_count; // At most 16.
	const char *provider, *name;
	const char *description; // May be NULL.
	const struct usp_field_decl *fields;
};

/** The caller's, and all zero at first. It must not move while it is attached. This layout never changes. */
struct usp_tracepoint {
	uint32_t enabled; // Not 0 while the event is being traced. The library writes it.
	uint32_t reserved;
	void *opaque[3];
};

/** Copies the declaration, and adds it to the trace if it is new. After a failure the tracepoint stays disabled. */
USP_API enum usp_status usp_tracepoint_attach(struct usp_tracepoint *tracepoint, const struct usp_event_decl *event,
					      struct usp_error *err);

/** Call it before the tracepoint's memory goes away. It is then switched no more. Does nothing if it is not attached.
 */
USP_API void usp_tracepoint_detach(struct usp_tracepoint *tracepoint);

/** Writes an event, if it is enabled. A stack starts at the caller. */
USP_API void usp_tracepoint_write(const struct usp_tracepoint *tracepoint, const void *record);

static inline __attribute__((always_inline, artificial)) void usp_scope_end_(const struct usp_tracepoint *const *end)
{
	if (__builtin_expect(__atomic_load_n(&(*end)->enabled, __ATOMIC_RELAXED) != 0, 0))
		usp_tracepoint_write(*end, end);
}

#ifdef __cplusplus
}
#endif
#endif
