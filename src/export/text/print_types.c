/* A global type is spelled out once, in its own list; elsewhere only its name, class and size are given. Types may
 * share each other, so a tree that spelled out every use could be exponentially large. */
#include <inttypes.h>

#include "base/text.h"
#include "export/json.h"
#include "export/text/print_info.h"
#include "export/words.h"

static const char *const scope_names[USP_SCOPE_COUNT] = { "packet_context", "common_context", "context", "fields" };

static void append_bound(struct usp_buffer *out, const char *before, const struct usp_type *type, uint64_t value)
{
	usp_buffer_printf(out, type->is_signed ? "%s%" PRId64 : "%s%" PRIu64, before, value);
}

static void append_summary(struct usp_buffer *out, const struct usp_type *type)
{
	usp_buffer_text(out, usp_type_class_name(type->class));
	if (type->class == USP_TYPE_ARRAY)
		usp_buffer_printf(out, " of %" PRIu64, type->length);
	else if (type->class == USP_TYPE_ENUM)
		usp_buffer_printf(out, " of %s%s", usp_type_class_name(type->element->class),
				  type->flags ? " flags" : "");
	if (type->bits)
		usp_buffer_printf(out, ", %" PRIu64 " bits%s", type->bits,
				  type->class == USP_TYPE_SEQUENCE ? " of length" : "");
	if (type->base && type->base != 10)
		usp_buffer_printf(out, ", base %u", type->base);
}

static void append_entries(struct usp_buffer *out, const struct usp_type *type, size_t depth)
{
	for (const struct usp_enum_entry *entry = type->entries; entry < type->entries + type->length; entry++) {
		usp_buffer_fill(out, ' ', 2 * depth);
		usp_text_printable(out, entry->label);
		append_bound(out, " = ", type, entry->low);
		if (entry->high != entry->low)
			append_bound(out, " ... ", type, entry->high);
		usp_buffer_char(out, '\n');
	}
}

/* The line's start, up to the type's name or summary. */
static void append_label(struct usp_buffer *out, const char *label, size_t depth)
{
	usp_buffer_fill(out, ' ', 2 * depth);
	usp_text_printable(out, label);
	usp_buffer_text(out, ": ");
}

static void append_type(struct usp_buffer *out, const char *label, const struct usp_type *type, size_t depth);

static void append_parts(struct usp_buffer *out, const struct usp_type *type, size_t depth)
{
	if (type->class == USP_TYPE_ENUM)
		append_entries(out, type, depth);
	else if (type->element)
		append_type(out, "[]", type->element, depth);
	for (size_t i = 0; usp_type_has_members(type) && i < type->length; i++)
		append_type(out, type->members[i].name, type->members[i].type, depth);
}

static void append_type(struct usp_buffer *out, const char *label, const struct usp_type *type, size_t depth)
{
	append_label(out, label, depth);
	if (type->name) {
		usp_text_printable(out, type->name);
		usp_buffer_text(out, " (");
	}
	append_summary(out, type);
	usp_buffer_text(out, type->name ? ")\n" : "\n");
	if (!type->global)
		append_parts(out, type, depth + 1);
}

static void append_event_type(struct usp_buffer *out, const struct usp_event_type *type)
{
	usp_buffer_text(out, "  ");
	usp_text_printable(out, *type->name ? type->name : "<unknown>");
	usp_buffer_printf(out, " (id %u, %u in its facility)%s", type->id, type->id_in_facility,
			  type->description ? ": " : "");
	usp_text_printable(out, usp_event_type_description(type));
	usp_buffer_char(out, '\n');
	for (int scope = USP_SCOPE_PAYLOAD; scope >= 0; scope--) {
		const struct usp_field *root = type->roots[scope];
		for (uint32_t i = 0; root && i < root->child_count; i++) {
			if (root->children[i].hidden)
				continue;
			USP_AUTO_DEINIT(usp_buffer) struct usp_buffer label = { 0 };
			usp_buffer_printf(&label, "%s%s", scope == USP_SCOPE_PAYLOAD ? "" : "context.",
					  root->children[i].name);
			append_type(out, usp_words_part(out, &label), root->children[i].type, 2);
		}
	}
}

enum usp_status usp_print_types_text(const struct usp_trace *trace, FILE *file, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer out = { 0 };
	const struct usp_catalog *catalog = usp_trace_catalog(trace);
	USP_FOR_EACH(facility, &catalog->facilities) {
		bool titled = false;
		USP_FOR_EACH(type, &(*facility)->event_types) {
			if (!usp_trace_keeps_type(trace, *type))
				continue;
			if (!titled) {
				usp_buffer_text(&out, "Facility ");
				usp_text_printable(&out, *(*facility)->name ? (*facility)->name : "(none)");
				usp_buffer_char(&out, '\n');
			}
			titled = true;
			append_event_type(&out, *type);
			USP_TRY(usp_buffer_flush_if_full(&out, file, err));
		}
	}
	usp_buffer_text(&out, catalog->global_types.count ? "Global types\n" : "");
	USP_FOR_EACH(type, &catalog->global_types) {
		append_label(&out, (*type)->name, 1);
		append_summary(&out, *type);
		usp_buffer_char(&out, '\n');
		append_parts(&out, *type, 2);
		USP_TRY(usp_buffer_flush_if_full(&out, file, err));
	}
	return usp_buffer_flush(&out, file, err);
}

static json_object *type_json(const struct usp_type *type, bool spelled_out);

static json_object *integer_json(uint64_t value, bool is_signed)
{
	return is_signed ? json_object_new_int64(value) : json_object_new_uint64(value);
}

static json_object *entries_json(const struct usp_type *type)
{
	json_object *array = json_object_new_array();
	for (const struct usp_enum_entry *entry = type->entries; entry < type->entries + type->length; entry++) {
		json_object *object = json_object_new_object();
		usp_json_set(object, "label", usp_json_text(entry->label));
		usp_json_set(object, "low", integer_json(entry->low, type->is_signed));
		usp_json_set(object, "high", integer_json(entry->high, type->is_signed));
		usp_json_push(array, object);
	}
	return array;
}

/* `root` is given for the members of a scope, which then have their offsets. */
static json_object *members_json(const struct usp_type *type, const struct usp_field *root)
{
	json_object *array = json_object_new_array();
	for (size_t i = 0; i < type->length; i++) {
		if (root && root->children[i].hidden)
			continue;
		json_object *object = json_object_new_object();
		usp_json_set(object, "name", usp_json_text(type->members[i].name));
		if (root && root->children[i].offset >= 0)
			usp_json_set(object, "bit_offset", json_object_new_int64(root->children[i].offset));
		usp_json_set(object, "type", type_json(type->members[i].type, false));
		usp_json_push(array, object);
	}
	return array;
}

static json_object *type_json(const struct usp_type *type, bool spelled_out)
{
	json_object *object = json_object_new_object();
	if (type->name)
		usp_json_set(object, "name", usp_json_text(type->name));
	usp_json_set(object, "class", usp_json_text(usp_type_class_name(type->class)));
	usp_json_set(object, "size", json_object_new_uint64(type->bits));
	if (type->global && !spelled_out) {
		usp_json_set(object, "global", json_object_new_boolean(true));
		return object;
	}
	if (type->class == USP_TYPE_ARRAY)
		usp_json_set(object, "length", json_object_new_uint64(type->length));
	if (type->element)
		usp_json_set(object, type->class == USP_TYPE_ENUM ? "container" : "element",
			     type_json(type->element, false));
	if (type->flags)
		usp_json_set(object, "flags", json_object_new_boolean(true));
	if (type->class == USP_TYPE_ENUM)
		usp_json_set(object, "entries", entries_json(type));
	if (usp_type_has_members(type))
		usp_json_set(object, "members", members_json(type, NULL));
	return object;
}

static json_object *event_type_json(const struct usp_event_type *type)
{
	json_object *object = json_object_new_object();
	usp_json_set(object, "name", usp_json_text(type->name));
	usp_json_set(object, "id", json_object_new_uint64(type->id));
	usp_json_set(object, "id_in_facility", json_object_new_uint64(type->id_in_facility));
	if (type->description)
		usp_json_set(object, "description", usp_json_text(type->description));
	for (int scope = 0; scope < USP_SCOPE_COUNT; scope++)
		if (type->roots[scope])
			usp_json_set(object, scope_names[scope],
				     members_json(type->roots[scope]->type, type->roots[scope]));
	return object;
}

enum usp_status usp_print_types_json(const struct usp_trace *trace, FILE *file, struct usp_error *err)
{
	const struct usp_catalog *catalog = usp_trace_catalog(trace);
	USP_AUTO_JSON json_object *tree = json_object_new_object();
	json_object *facilities = json_object_new_array(), *global_types = json_object_new_array();
	USP_FOR_EACH(facility, &catalog->facilities) {
		USP_AUTO_JSON json_object *events = json_object_new_array();
		USP_FOR_EACH(type, &(*facility)->event_types)
			if (usp_trace_keeps_type(trace, *type))
				usp_json_push(events, event_type_json(*type));
		if (!events || !json_object_array_length(events))
			continue;
		json_object *object = json_object_new_object();
		usp_json_set(object, "name", usp_json_text((*facility)->name));
		usp_json_set(object, "events", USP_MOVE(events));
		usp_json_push(facilities, object);
	}
	USP_FOR_EACH(type, &catalog->global_types)
		usp_json_push(global_types, type_json(*type, true));
	usp_json_set(tree, "facilities", facilities);
	usp_json_set(tree, "global_types", global_types);
	return usp_json_write(tree, true, file, err);
}
