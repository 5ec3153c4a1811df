#include "perfdata/tracepoint.h"

#include <event-parse.h>
#include <pthread.h>

#include "base/cursor.h"
#include "perfdata/format_syntax.h"
#include "perfdata/print_format.h"

enum {
	LONGEST_FORMAT = 1 << 20
};

struct member {
	uint32_t offset, size;
	enum {
		FIXED,
		DATA_LOC, // Holds the size and the offset of its data.
		REL_LOC,  // The same, with an offset from its own end.
		TO_END,
	} placement;
};

struct usp_tracepoint_format {
	const char *system, *text, *name;
	size_t text_size;
	bool big_endian, tried;
	uint8_t long_size;

	const struct usp_field *root; // NULL until it is prepared.
	struct member *members;
	struct usp_value *values;
	struct usp_print_format *print_format; // NULL if it has none that is safe to run.
};

struct usp_tracepoints {
	struct usp_map by_id;
	USP_VEC(struct usp_print_format *) print_formats;
	struct usp_arena arena;
};

struct usp_tracepoints *usp_tracepoints_create(void)
{
	return calloc(1, sizeof(struct usp_tracepoints));
}

void usp_tracepoints_destroy(struct usp_tracepoints *set)
{
	if (!set)
		return;
	USP_FOR_EACH(format, &set->print_formats)
		usp_print_format_destroy(*format);
	usp_vec_deinit(&set->print_formats);
	usp_map_deinit(&set->by_id);
	usp_arena_deinit(&set->arena);
	free(set);
}

/* A recording may carry thousands of formats, so only those that it uses are parsed. */
static enum usp_status add_format(struct usp_tracepoints *set, struct usp_tracepoint_format format,
				  struct usp_error *err)
{
	const char *id = format.text_size ? memmem(format.text, format.text_size, "\nID:", 4) : NULL;
	if (!id || format.text_size > LONGEST_FORMAT)
		return USP_OK;
	size_t id_offset = id + 4 - format.text;
	format.text = usp_arena_copy(&set->arena, format.text, format.text_size);
	format.system = usp_arena_strdup(&set->arena, format.system);
	const struct usp_tracepoint_format *kept = usp_arena_copy(&set->arena, &format, sizeof(format));
	if (!format.text || !format.system || !kept ||
	    !usp_map_set_pointer(&set->by_id, strtoull(format.text + id_offset, NULL, 10), kept))
		return usp_fail_nomem(err);
	return USP_OK;
}

enum usp_status usp_tracepoints_add_format(struct usp_tracepoints *set, const char *system, const char *text,
					   size_t size, struct usp_error *err)
{
	struct usp_tracepoint_format format = { .system = system,
						.text = text,
						.text_size = size,
						.big_endian = USP_HOST_BIG_ENDIAN,
						.long_size = sizeof(long) };
	return add_format(set, format, err);
}

static enum usp_status add_system(struct usp_tracepoints *set, struct usp_cursor *cur,
				  struct usp_tracepoint_format format, struct usp_error *err)
{
	for (uint32_t count = usp_cursor_u32(cur); count && !cur->failed; count--) {
		struct usp_cursor text = usp_cursor_slice(cur, usp_cursor_u64(cur));
		format.text = (const char *)text.data;
		format.text_size = text.size;
		USP_TRY(add_format(set, format, err));
	}
	return USP_OK;
}

enum usp_status usp_tracepoints_add_data(struct usp_tracepoints *set, const void *data, size_t size,
					 struct usp_error *err)
{
	static const char magic[10] = "\x17\x08\x44tracing";
	struct usp_cursor cur = usp_cursor_over(data, size, false);
	const uint8_t *start = usp_cursor_bytes(&cur, sizeof(magic));
	if (!start || memcmp(start, magic, sizeof(magic)) != 0)
		return usp_fail(err, USP_E_CORRUPT, "the tracing data lacks its signature");
	usp_cursor_string(&cur); // Version.
	struct usp_tracepoint_format format = { .system = "ftrace" };
	format.big_endian = cur.big_endian = usp_cursor_u8(&cur);
	format.long_size = usp_cursor_u8(&cur);
	usp_cursor_u32(&cur); // Page size.
	for (int header = 0; header < 2; header++) {
		usp_cursor_string(&cur);
		usp_cursor_bytes(&cur, usp_cursor_u64(&cur));
	}
	USP_TRY(add_system(set, &cur, format, err));
	for (uint32_t count = usp_cursor_u32(&cur); count && !cur.failed; count--) {
		format.system = usp_cursor_string(&cur);
		USP_TRY(add_system(set, &cur, format, err));
	}
	return cur.failed ? usp_fail(err, USP_E_CORRUPT, "the tracing data ends early, at byte %zu", cur.pos) : USP_OK;
}

static bool is_field(const struct tep_print_arg *arg, const char *name)
{
	while (arg && arg->type == TEP_PRINT_TYPE)
		arg = arg->typecast.item;
	return arg && arg->type == TEP_PRINT_FIELD && arg->field.name && strcmp(arg->field.name, name) == 0;
}

/* The table of a __print_symbolic() of the field, among the arguments of the print format. */
static const struct tep_print_flag_sym *find_symbols(const struct tep_print_arg *arg, const char *name, unsigned depth)
{
	const struct tep_print_flag_sym *found = NULL;
	for (; arg && !found && depth < USP_MAX_NESTING; arg = arg->next) {
		if (arg->type == TEP_PRINT_SYMBOL && is_field(arg->symbol.field, name))
			found = arg->symbol.symbols;
		else if (arg->type == TEP_PRINT_OP && !(found = find_symbols(arg->op.left, name, depth + 1)))
			found = find_symbols(arg->op.right, name, depth + 1);
	}
	return found;
}

static struct usp_type *make_enum(const struct usp_type *container, const struct tep_print_flag_sym *symbols,
				  struct usp_arena *arena)
{
	size_t count = 0;
	for (const struct tep_print_flag_sym *symbol = symbols; symbol; symbol = symbol->next)
		count++;
	struct usp_type *type = usp_arena_copy(arena, container, sizeof(*type));
	struct usp_enum_entry *entries = usp_arena_alloc(arena, count, sizeof(*entries));
	if (!type || !entries)
		return NULL;
	for (const struct tep_print_flag_sym *symbol = symbols; symbol; symbol = symbol->next) {
		char *end = NULL;
		uint64_t value = symbol->value && symbol->str ? strtoull(symbol->value, &end, 0) : 0;
		if (!end || end == symbol->value) // A constant that the kernel left as a name.
			continue;
		value = usp_value_from_bits(container, value & UINT64_MAX >> (64 - container->bits)).integer;
		entries[type->length] = (struct usp_enum_entry){ usp_arena_strdup(arena, symbol->str), value, value };
		if (!entries[type->length++].label)
			return NULL;
	}
	if (!type->length)
		return type;
	type->class = USP_TYPE_ENUM;
	type->element = container;
	type->entries = entries;
	return usp_enum_index(type, arena) ? type : NULL;
}

static bool is_number_size(uint32_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static const struct usp_type *make_type(const struct tep_format_field *field, const struct member *member,
					bool big_endian, struct usp_arena *arena)
{
	bool fixed = member->placement == FIXED, list = !fixed || (field->flags & TEP_FIELD_IS_ARRAY);
	uint32_t width = list ? field->elementsize : member->size;
	struct usp_type *type = usp_arena_alloc(arena, 2, sizeof(*type)), *number = type;
	if (!type)
		return NULL;
	type->bits = fixed ? (uint64_t)member->size * 8 : 0;
	// libtraceevent takes arrays of u8 for strings too, but those hold addresses and the like.
	bool text = list && (field->flags & TEP_FIELD_IS_STRING) && strstr(field->type, "char") &&
		    !strstr(field->type, "unsigned");
	if (text || !is_number_size(width)) {
		type->class = text ? USP_TYPE_STRING : USP_TYPE_BLOB;
		return type;
	}
	if (list) {
		type->class = fixed ? USP_TYPE_ARRAY : USP_TYPE_SEQUENCE;
		type->length = fixed ? member->size / width : 0;
		if (!fixed && member->placement != TO_END)
			type->bits = 16; // Of the size, in its location.
		type->packed = true;
		type->element = ++number;
	}
	number->is_signed = field->flags & TEP_FIELD_IS_SIGNED;
	number->class = number->is_signed ? USP_TYPE_SIGNED : USP_TYPE_UNSIGNED;
	number->bits = (uint64_t)width * 8;
	number->base = field->flags & TEP_FIELD_IS_POINTER ? 16 : 10;
	number->big_endian = big_endian;
	const struct tep_print_flag_sym *symbols =
		list ? NULL : find_symbols(field->event->print_fmt.args, field->name, 0);
	return symbols ? make_enum(type, symbols, arena) : type;
}

static struct member place_member(const struct tep_format_field *field)
{
	struct member member = { field->offset, field->size, field->size ? FIXED : TO_END };
	if ((field->flags & TEP_FIELD_IS_DYNAMIC) && field->size == 4)
		member.placement = field->flags & TEP_FIELD_IS_RELATIVE ? REL_LOC : DATA_LOC;
	return member;
}

static enum usp_status prepare(struct usp_tracepoint_format *tracepoint, const struct tep_event *event,
			       struct usp_arena *arena, struct usp_error *err)
{
	size_t count = event->format.nr_fields;
	struct usp_type *payload = usp_arena_alloc(arena, 1, sizeof(*payload));
	struct usp_member *members = usp_arena_alloc(arena, count, sizeof(*members));
	tracepoint->members = usp_arena_alloc(arena, count, sizeof(*tracepoint->members));
	tracepoint->values = usp_arena_alloc(arena, count, sizeof(*tracepoint->values));
	tracepoint->name = usp_arena_printf(arena, "%s:%s", tracepoint->system, event->name);
	if (!payload || !members || !tracepoint->members || !tracepoint->values || !tracepoint->name)
		return usp_fail_nomem(err);
	*payload = (struct usp_type){ .class = USP_TYPE_STRUCT, .members = members };
	for (const struct tep_format_field *field = event->format.fields; field && payload->length < count;
	     field = field->next) {
		size_t i = payload->length++;
		tracepoint->members[i] = place_member(field);
		members[i].name = usp_arena_strdup(arena, field->name);
		members[i].type = make_type(field, &tracepoint->members[i], tracepoint->big_endian, arena);
		if (!members[i].name || !members[i].type)
			return usp_fail_nomem(err);
	}
	struct usp_field *root;
	USP_TRY(usp_field_build(&(struct usp_field_builder){ .arena = arena }, payload, USP_SCOPE_PAYLOAD, &root, err));
	root->offset = 0;
	for (size_t i = 0; i < payload->length; i++)
		if (tracepoint->members[i].placement == FIXED || tracepoint->members[i].placement == TO_END)
			root->children[i].offset = (int64_t)tracepoint->members[i].offset * 8;
	tracepoint->root = root;
	return USP_OK;
}

/* A print format that is left out is reported as a failure, yet leaves the fields. */
static struct tep_event *parse(struct tep_handle *tep, const struct usp_tracepoint_format *tracepoint, size_t size)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // The parser keeps its place in globals.
	struct tep_event *event = NULL;
	pthread_mutex_lock(&lock);
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(tep, tracepoint->long_size);
	tep_set_file_bigendian(tep, tracepoint->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	tep_set_local_bigendian(tep, USP_HOST_BIG_ENDIAN ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	tep_parse_format(tep, &event, tracepoint->text, size, tracepoint->system);
	pthread_mutex_unlock(&lock);
	return event;
}

static enum usp_status load(struct usp_tracepoints *set, struct usp_tracepoint_format *tracepoint,
			    struct usp_arena *arena, struct usp_error *err)
{
	size_t size = usp_format_screen((char *)tracepoint->text); // It is our copy.
	if (!size)
		return USP_OK;
	errno = 0; // Nothing else tells that the parser ran out of memory.
	struct tep_handle *tep = usp_vec_reserve(&set->print_formats, 1) ? tep_alloc() : NULL;
	if (!tep)
		return usp_fail_nomem(err);
	struct tep_event *event = parse(tep, tracepoint, size);
	enum usp_status status = event && errno != ENOMEM ? prepare(tracepoint, event, arena, err) : USP_OK;
	if (tracepoint->root)
		tracepoint->print_format = usp_print_format_create(event);
	if (tracepoint->print_format) {
		set->print_formats.items[set->print_formats.count++] = tracepoint->print_format;
		return USP_OK;
	}
	status = errno == ENOMEM ? usp_fail_nomem(err) : status;
	tep_free(tep);
	return status;
}

enum usp_status usp_tracepoints_find(struct usp_tracepoints *set, uint64_t config, struct usp_catalog *catalog,
				     struct usp_tracepoint_format **out, struct usp_error *err)
{
	struct usp_tracepoint_format *tracepoint = usp_map_get_pointer(&set->by_id, config);
	if (tracepoint && !tracepoint->tried) {
		tracepoint->tried = true;
		USP_TRY(load(set, tracepoint, &catalog->arena, err));
	}
	*out = tracepoint && tracepoint->root ? tracepoint : NULL;
	return USP_OK;
}

const char *usp_tracepoint_name(const struct usp_tracepoint_format *tracepoint)
{
	return tracepoint->name;
}

void usp_tracepoint_describe(const struct usp_tracepoint_format *tracepoint, struct usp_event_type *type)
{
	if (!type->roots[USP_SCOPE_PAYLOAD]) // Else it was declared by an earlier pass over the same input.
		type->roots[USP_SCOPE_PAYLOAD] = tracepoint->root;
}

static struct usp_cursor find_data(struct usp_cursor raw, const struct member *member)
{
	usp_cursor_seek(&raw, member->offset);
	if (member->placement == FIXED || member->placement == TO_END)
		return usp_cursor_slice(&raw, member->placement == FIXED ? member->size : usp_cursor_left(&raw));
	uint32_t location = usp_cursor_u32(&raw);
	usp_cursor_seek(&raw, (location & 0xffff) + (member->placement == REL_LOC ? raw.pos : 0));
	return usp_cursor_slice(&raw, location >> 16);
}

void usp_tracepoint_decode(struct usp_tracepoint_format *tracepoint, const void *raw, size_t size,
			   struct usp_event *event)
{
	event->values[USP_SCOPE_PAYLOAD] = NULL;
	event->wording = NULL;
	if (!raw)
		return;
	for (uint32_t i = 0; i < tracepoint->root->child_count; i++) {
		const struct usp_type *type = tracepoint->root->children[i].type;
		struct usp_cursor data =
			find_data(usp_cursor_over(raw, size, tracepoint->big_endian), &tracepoint->members[i]);
		if (data.failed)
			return;
		if (usp_type_is_integer(type))
			tracepoint->values[i] = usp_value_load(type, data.data);
		else
			tracepoint->values[i] = (struct usp_value){
				.bytes = (const char *)data.data,
				.count = type->packed ? data.size / (type->element->bits / 8) : data.size,
			};
	}
	event->values[USP_SCOPE_PAYLOAD] = tracepoint->values;
	if (tracepoint->print_format)
		event->wording = usp_print_format_bind(tracepoint->print_format, raw, size);
}
