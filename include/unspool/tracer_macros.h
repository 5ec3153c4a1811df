/* How the macros of <unspool/tracer.h> work. Nothing here is for direct use.
 *
 * A field is a tuple: (form, C type, name, slot, text, kind, declared type, length). The slot and the text are made of
 * the name before it can expand, so that an event may have a field such as errno. An event becomes a record that has a
 * slot for each field, a function whose parameters are the fields and which fills the record, and a declaration that a
 * constructor attaches. Each file has its own copy of these, and the library sees that they are equal. */
#ifndef UNSPOOL_TRACER_MACROS_H
#define UNSPOOL_TRACER_MACROS_H

// clang-format off
#define USP_OPEN_(...) __VA_ARGS__
#define USP_BRACES_(...) { __VA_ARGS__ }
#define USP_FIRST_(first, ...) first
#define USP_PASTE_(a, b) a##b
#define USP_JOIN_(a, b) USP_PASTE_(a, b)

/* Both leave out their first variable argument, so that there may be no fields. */
#define USP_COUNT_FIELDS_(...) USP_PICK_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define USP_EACH_(op, context, ...) USP_JOIN_(USP_JOIN_(USP_EACH_, USP_COUNT_FIELDS_(__VA_ARGS__)), _)(op, context, __VA_ARGS__, ~)

#define USP_PICK_(skipped, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) count
#define USP_APPLY_(op, ...) op(__VA_ARGS__)
#define USP_EACH_0_(...)
#define USP_EACH_1_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_0_(op, context, ~, __VA_ARGS__)
#define USP_EACH_2_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_1_(op, context, ~, __VA_ARGS__)
#define USP_EACH_3_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_2_(op, context, ~, __VA_ARGS__)
#define USP_EACH_4_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_3_(op, context, ~, __VA_ARGS__)
#define USP_EACH_5_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_4_(op, context, ~, __VA_ARGS__)
#define USP_EACH_6_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_5_(op, context, ~, __VA_ARGS__)
#define USP_EACH_7_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_6_(op, context, ~, __VA_ARGS__)
#define USP_EACH_8_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_7_(op, context, ~, __VA_ARGS__)
#define USP_EACH_9_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_8_(op, context, ~, __VA_ARGS__)
#define USP_EACH_10_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_9_(op, context, ~, __VA_ARGS__)
#define USP_EACH_11_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_10_(op, context, ~, __VA_ARGS__)
#define USP_EACH_12_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_11_(op, context, ~, __VA_ARGS__)
#define USP_EACH_13_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_12_(op, context, ~, __VA_ARGS__)
#define USP_EACH_14_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_13_(op, context, ~, __VA_ARGS__)
#define USP_EACH_15_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_14_(op, context, ~, __VA_ARGS__)
#define USP_EACH_16_(op, context, skipped, field, ...) USP_APPLY_(op, context, USP_OPEN_ field) USP_EACH_15_(op, context, ~, __VA_ARGS__)

#define USP_SCALAR_(type, name, slot, text, kind) (VALUE, type, name, slot, text, kind, NULL, 0)
#define USP_KIND_OF_(type) ((type)1.5 > (type)1 ? USP_KIND_FLOAT : (type)-1 < (type)1 ? USP_KIND_SIGNED : USP_KIND_UNSIGNED)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
#define USP_PARAMETER_(context, form, type, name, slot, ...) USP_PARAMETER_##form##_(type, slot)
#define USP_PARAMETER_VALUE_(type, slot) , type slot
#define USP_PARAMETER_STRUCT_(type, slot) , const type *slot
#define USP_PARAMETER_ARRAY_(type, slot) , const type *slot
#define USP_PARAMETER_SEQUENCE_(type, slot) , const type *slot, size_t slot##_count

/* In an event's record. */
#define USP_SLOT_(context, form, type, name, slot, ...) USP_SLOT_##form##_(type, slot)
#define USP_SLOT_VALUE_(type, slot) type slot;
#define USP_SLOT_STRUCT_(type, slot) const type *slot;
#define USP_SLOT_ARRAY_(type, slot) const type *slot;
#define USP_SLOT_SEQUENCE_(type, slot) const type *slot; size_t slot##_count;
#define USP_SLOT_SHAPE_VALUE_ USP_SHAPE_VALUE
#define USP_SLOT_SHAPE_STRUCT_ USP_SHAPE_POINTER
#define USP_SLOT_SHAPE_ARRAY_ USP_SHAPE_ARRAY_POINTER
#define USP_SLOT_SHAPE_SEQUENCE_ USP_SHAPE_SEQUENCE
#define USP_DESCRIBE_SLOT_(record, form, type, name, slot, text, kind, declared, length) \
	{ sizeof(struct usp_field_decl), kind, USP_SLOT_SHAPE_##form##_, sizeof(type), offsetof(struct record, slot), length, text, declared },

#define USP_STORE_(record, form, type, name, slot, ...) record->slot = slot; USP_STORE_##form##_(record, slot)
#define USP_STORE_VALUE_(record, slot)
#define USP_STORE_STRUCT_(record, slot)
#define USP_STORE_ARRAY_(record, slot)
#define USP_STORE_SEQUENCE_(record, slot) record->slot##_count = slot##_count;

/* In a structure. */
#define USP_MEMBER_(context, form, type, name, slot, text, kind, declared, length) USP_MEMBER_##form##_(type, name, length)
#define USP_MEMBER_VALUE_(type, name, length) type name;
#define USP_MEMBER_STRUCT_(type, name, length) type name;
#define USP_MEMBER_ARRAY_(type, name, length) type name[length];
#define USP_MEMBER_SEQUENCE_(type, name, length) const type *name; size_t name##_count;
#define USP_MEMBER_SHAPE_VALUE_ USP_SHAPE_VALUE
#define USP_MEMBER_SHAPE_STRUCT_ USP_SHAPE_VALUE
#define USP_MEMBER_SHAPE_ARRAY_ USP_SHAPE_ARRAY
#define USP_MEMBER_SHAPE_SEQUENCE_ USP_SHAPE_SEQUENCE
#define USP_DESCRIBE_MEMBER_(tag, form, type, name, slot, text, kind, declared, length) \
	{ sizeof(struct usp_field_decl), kind, USP_MEMBER_SHAPE_##form##_, sizeof(type), offsetof(struct tag, name), length, text, declared },

#define USP_ENUM_(id, name, container, ...) \
	typedef container id##_container; \
	USP_KEPT_(static const struct usp_entry_decl id##_entries[] = { __VA_ARGS__ }; \
		  static const struct usp_type_decl id##_type __attribute__((unused)) = { \
			sizeof(struct usp_type_decl), USP_KIND_OF_(container), sizeof(container), \
			sizeof(id##_entries) / sizeof(id##_entries[0]), name, id##_entries, NULL };) \
	struct id##_end

#define USP_STRUCT_(tag, id, name, ...) \
	struct tag { USP_EACH_(USP_MEMBER_, ~, ~, __VA_ARGS__) }; \
	USP_KEPT_(static const struct usp_field_decl id##_members[] = { USP_EACH_(USP_DESCRIBE_MEMBER_, tag, ~, __VA_ARGS__) }; \
		  static const struct usp_type_decl id##_type __attribute__((unused)) = { \
			sizeof(struct usp_type_decl), USP_KIND_DECLARED, sizeof(struct tag), \
			USP_COUNT_FIELDS_(~, __VA_ARGS__), name, NULL, id##_members };) \
	struct id##_end

/* The priority attaches an event before the program's own constructors run, and detaches it after its destructors. */
#define USP_EVENT_(id, provider, name, ...) \
	struct id##_record { USP_EACH_(USP_SLOT_, ~, __VA_ARGS__) char never_empty; }; \
	static inline __attribute__((always_inline, artificial, unused)) \
	const void *id##_arguments(struct id##_record *record USP_EACH_(USP_PARAMETER_, ~, __VA_ARGS__), int end) \
	{ \
		(void)end; \
		USP_EACH_(USP_STORE_, record, __VA_ARGS__) \
		return record; \
	} \
	USP_KEPT_(static struct usp_tracepoint id##_tracepoint; \
		  __attribute__((constructor(101))) static void id##_attach(void) \
		  { \
			static const struct usp_field_decl fields[] = { \
				USP_EACH_(USP_DESCRIBE_SLOT_, id##_record, __VA_ARGS__) { 0, 0, 0, 0, 0, 0, NULL, NULL } }; \
			static const struct usp_event_decl event = { sizeof(struct usp_event_decl), \
				USP_COUNT_FIELDS_(__VA_ARGS__), provider, name, USP_FIRST_(__VA_ARGS__, ~), fields }; \
			usp_tracepoint_attach(&id##_tracepoint, &event, NULL); \
		  } \
		  __attribute__((destructor(101))) static void id##_detach(void) \
		  { \
			usp_tracepoint_detach(&id##_tracepoint); \
		  }) \
	struct id##_end

/* The arguments end with a 0, since ISO C has no empty list of them. */
#define USP_EMIT_NAMED_(stem, ...) USP_EMIT_(stem##_usp, __VA_ARGS__)
#define USP_SCOPE_NAMED_(stem, ...) \
	USP_EMIT_(stem##_begin_usp, __VA_ARGS__); \
	USP_AT_SCOPE_END_(stem##_end_usp, USP_JOIN_(usp_scope_, __COUNTER__))

#define USP_EMIT_(id, ...) \
	do { \
		if (USP_ENABLED_(id)) { \
			struct id##_record usp_record_; \
			USP_STRICT_(USP_WRITE_(id, id##_arguments(&usp_record_, __VA_ARGS__));) \
		} \
	} while (0)

/* C++ refuses to mix pointers and numbers; C only warns. */
#ifdef __cplusplus
#define USP_STRICT_(...) __VA_ARGS__
#else
#define USP_STRICT_(...) \
	_Pragma("GCC diagnostic push") \
	_Pragma("GCC diagnostic error \"-Wint-conversion\"") \
	_Pragma("GCC diagnostic error \"-Wincompatible-pointer-types\"") \
	__VA_ARGS__ \
	_Pragma("GCC diagnostic pop")
#endif

#ifndef UNSPOOL_NO_TRACING
#define USP_KEPT_(...) __VA_ARGS__
#define USP_ENABLED_(id) __builtin_expect(__atomic_load_n(&id##_tracepoint.enabled, __ATOMIC_RELAXED) != 0, 0)
#define USP_WRITE_(id, record) usp_tracepoint_write(&id##_tracepoint, record)
#define USP_AT_SCOPE_END_(id, variable) \
	const struct usp_tracepoint *const variable __attribute__((cleanup(usp_scope_end_), unused)) = \
		((void)sizeof(id##_arguments(NULL, 0)), &id##_tracepoint)
#else
#define USP_KEPT_(...)
#define USP_ENABLED_(id) (sizeof(struct id##_record) == 0)
#define USP_WRITE_(id, record) (void)(record)
#define USP_AT_SCOPE_END_(id, variable) (void)sizeof(id##_arguments(NULL, 0))
#endif
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

#endif
