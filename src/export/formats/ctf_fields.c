#include "export/formats/ctf_fields.h"

/* In bytes. A number of variable length has no `bits`. */
static unsigned width_of(const struct usp_type *type)
{
	uint64_t bits = type->class == USP_TYPE_ENUM ? type->element->bits : type->bits;
	if (!bits || bits > 32)
		return 8;
	if (bits > 16 || type->class == USP_TYPE_FLOAT)
		return 4;
	return bits > 8 ? 2 : 1;
}

static enum usp_field_kind kind_of(const struct usp_type *type)
{
	type = type->class == USP_TYPE_ENUM ? type->element : type;
	switch (type->class) {
	case USP_TYPE_FLOAT:
		return USP_KIND_FLOAT;
	case USP_TYPE_STRING:
		return USP_KIND_STRING;
	case USP_TYPE_SIGNED:
		return USP_KIND_SIGNED;
	default:
		return type->base == 16 ? USP_KIND_HEX : USP_KIND_UNSIGNED;
	}
}

static bool is_counted(const struct usp_type *type)
{
	return type->class == USP_TYPE_SEQUENCE || type->class == USP_TYPE_OPTIONAL || type->class == USP_TYPE_BLOB;
}

bool usp_ctf_has_references(const struct usp_field *field)
{
	for (uint32_t i = 0; i < field->child_count; i++)
		if (usp_ctf_has_references(&field->children[i]))
			return true;
	return is_counted(field->type) || field->type->class == USP_TYPE_VARIANT;
}

static bool is_spelled(const char *word, const char *prefix, const char *stem, const char *suffix)
{
	return usp_starts_with(word, prefix) && usp_starts_with(word + strlen(prefix), stem) &&
	       strcmp(word + strlen(prefix) + strlen(stem), suffix) == 0;
}

/* LTTng and our tracer put a sequence's length right before it. Using that adds no second one. */
static const struct usp_field *own_length(const struct usp_field *field)
{
	if (!is_counted(field->type) || !field->parent || field->parent->type->class != USP_TYPE_STRUCT ||
	    field == field->parent->children)
		return NULL;
	const struct usp_field *before = field - 1;
	bool named = is_spelled(before->name, "_", field->name, "_length") ||
		     is_spelled(before->name, "length_of_", field->name, "");
	return named && !before->hidden && before->type->class == USP_TYPE_UNSIGNED ? before : NULL;
}

static const char *identifier(struct usp_interner *names, const char *prefix, const char *name, const char *suffix,
			      struct usp_buffer *out)
{
	const char *word = usp_tsdl_identifier(names, prefix, name, suffix);
	out->failed |= !word;
	return word ?: "";
}

static void declare_enum(struct usp_ctf_declarer *declarer, const struct usp_type *type, struct usp_buffer *out)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer body = { 0 };
	usp_buffer_text(&body, ": ");
	usp_tsdl_scalar(&body, kind_of(type), width_of(type));
	usp_buffer_text(&body, " { ");
	size_t empty = body.count;
	for (size_t i = 0; i < type->length && !type->flags; i++) {
		const struct usp_enum_entry *entry = &type->entries[i];
		usp_tsdl_entry(
			&body,
			&(struct usp_entry_decl){ .low = entry->low, .high = entry->high, .label = entry->label },
			kind_of(type) == USP_KIND_SIGNED, width_of(type));
	}
	if (body.count == empty) {
		usp_tsdl_scalar(out, kind_of(type), width_of(type));
		return;
	}
	usp_buffer_char(&body, '}');
	const char *words = usp_buffer_string(&body);
	if (type->name)
		words = usp_tsdl_declare(&declarer->types, "enum", type->name, words, &declarer->text);
	out->failed |= !words || body.failed;
	usp_buffer_printf(out, "enum %s", words ?: "");
}

static void declare_named(struct usp_ctf_declarer *declarer, const struct usp_field *field, const char *name,
			  struct usp_interner *names, struct usp_buffer *out);

/* The part of a declaration that comes before the name. What needs more than that is wrapped. */
static void declare_type(struct usp_ctf_declarer *declarer, const struct usp_field *field, struct usp_buffer *out)
{
	USP_AUTO_DEINIT(usp_interner) struct usp_interner names = { 0 };
	const struct usp_type *type = field->type;
	if (type->class == USP_TYPE_ENUM) {
		declare_enum(declarer, type, out);
	} else if (usp_type_is_integer(type) || type->class == USP_TYPE_FLOAT || type->class == USP_TYPE_STRING) {
		usp_tsdl_scalar(out, kind_of(type), width_of(type));
	} else {
		usp_buffer_text(out, "struct { ");
		if (type->class != USP_TYPE_STRUCT)
			declare_named(declarer, field, "value", &names, out);
		for (uint32_t i = 0; type->class == USP_TYPE_STRUCT && i < field->child_count; i++)
			usp_ctf_declare_member(declarer, &field->children[i], &names, out);
		usp_buffer_char(out, '}');
	}
}

static void declare_variant(struct usp_ctf_declarer *declarer, const struct usp_field *field, const char *tag,
			    struct usp_buffer *out)
{
	USP_AUTO_DEINIT(usp_interner) struct usp_interner names = { 0 };
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer options = { 0 };
	usp_buffer_text(out, "enum : uint32_t { ");
	for (uint32_t i = 0; i < field->child_count; i++) {
		const char *option = identifier(&names, "_", field->children[i].name ?: "option", "", out);
		usp_buffer_printf(out, "\"%s\" = %u, ", option, i);
		declare_type(declarer, &field->children[i], &options);
		usp_buffer_printf(&options, " %s; ", option);
	}
	usp_buffer_printf(out, "} %s; variant <%s> { %s}", tag, tag, usp_buffer_string(&options));
	out->failed |= options.failed;
}

static void declare_named(struct usp_ctf_declarer *declarer, const struct usp_field *field, const char *name,
			  struct usp_interner *names, struct usp_buffer *out)
{
	const struct usp_type *type = field->type;
	const char *length = NULL;
	if (own_length(field) && names->keys.count)
		length = names->keys.items[names->keys.count - 1].data;
	else if (is_counted(type))
		usp_buffer_printf(out, "uint32_t %s; ", length = identifier(names, "__", name, "_length", out));
	if (type->class == USP_TYPE_VARIANT)
		declare_variant(declarer, field, identifier(names, "__", name, "_tag", out), out);
	else if (type->class == USP_TYPE_BLOB)
		usp_tsdl_scalar(out, USP_KIND_HEX, 1);
	else
		declare_type(declarer, length || type->class == USP_TYPE_ARRAY ? field->children : field, out);
	usp_buffer_printf(out, " %s", identifier(names, "_", name, "", out));
	if (length)
		usp_buffer_printf(out, "[%s]", length);
	else if (type->class == USP_TYPE_ARRAY)
		usp_buffer_printf(out, "[%llu]", (unsigned long long)type->length);
	usp_buffer_text(out, "; ");
}

void usp_ctf_declare_member(struct usp_ctf_declarer *declarer, const struct usp_field *field,
			    struct usp_interner *names, struct usp_buffer *out)
{
	if (!field->hidden)
		declare_named(declarer, field, field->name, names, out);
}

static bool put_children(struct usp_draft *draft, const struct usp_datum *datum)
{
	const struct usp_type *type = datum->field->type;
	bool is_struct = type->class == USP_TYPE_STRUCT;
	uint64_t present = is_struct ? datum->field->child_count : usp_datum_value(datum)->count;
	uint64_t count = type->class == USP_TYPE_ARRAY ? type->length : present;
	for (uint64_t i = 0; i < count; i++) {
		if (i == present)
			return false;
		struct usp_datum child = is_struct ? usp_datum_member(datum, i) : usp_datum_element(datum, i);
		if (!usp_ctf_put_member(draft, &child))
			return false;
	}
	return true;
}

bool usp_ctf_put_member(struct usp_draft *draft, const struct usp_datum *member)
{
	const struct usp_field *field = member->field, *length = own_length(field);
	const struct usp_type *type = field->type;
	if (field->hidden && field->parent->type->class == USP_TYPE_STRUCT)
		return true;
	if (type->class == USP_TYPE_STRUCT)
		return put_children(draft, member);
	const struct usp_value *value = usp_datum_value(member);
	if (length && member->row[length->slot].integer != value->count)
		return false;
	if ((is_counted(type) && !length) || type->class == USP_TYPE_VARIANT)
		usp_draft_put(draft, &(uint32_t){ value->count }, sizeof(uint32_t));
	if (type->class == USP_TYPE_VARIANT) {
		struct usp_datum option = usp_datum_option(member);
		return usp_ctf_put_member(draft, &option);
	}
	if (type->class == USP_TYPE_STRING || type->class == USP_TYPE_BLOB) {
		size_t size = type->class == USP_TYPE_STRING ? usp_string_length(value) : value->count;
		usp_draft_put(draft, size ? value->bytes : "", size);
		if (type->class == USP_TYPE_STRING)
			usp_draft_put(draft, "", 1);
	} else if (type->class == USP_TYPE_FLOAT && width_of(type) == sizeof(float)) {
		usp_draft_put(draft, &(float){ (float)value->real }, sizeof(float));
	} else if (type->class == USP_TYPE_FLOAT || usp_type_is_integer(type)) {
		usp_draft_put(draft, &value->integer, width_of(type));
	} else {
		return put_children(draft, member);
	}
	return true;
}
