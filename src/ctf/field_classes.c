/* The field classes of CTF 2, as types. */
#include "ctf/fragments.h"

static void *allocate(struct ctf_json_parser *parser, size_t count, size_t size)
{
	void *items = usp_arena_alloc(&parser->schema->arena, count, size);
	return usp_ctf_json_check(parser, items) ? items : NULL;
}

/* The index of a property's value among the choices, which end with NULL. 0 if it is absent. */
static size_t read_choice(struct ctf_json_parser *parser, json_object *object, const char *key, bool required,
			  const char *const *choices)
{
	const char *text = usp_ctf_json_text(parser, object, key, required);
	for (size_t i = 0; text && choices[i]; i++)
		if (strcmp(text, choices[i]) == 0)
			return i;
	if (text)
		ctf_json_fail(parser, "'%s' cannot be '%s'", key, text);
	return 0;
}

static uint64_t read_alignment(struct ctf_json_parser *parser, json_object *object, const char *key)
{
	uint64_t align = usp_ctf_json_unsigned(parser, object, key, false, 1);
	if (!align || (align & (align - 1)))
		ctf_json_fail(parser, "'%s' must be a power of two", key);
	return align;
}

static bool read_bound(json_object *pair, size_t index, uint64_t *bound, struct ctf_ranges *ranges)
{
	json_object *value = json_object_array_get_idx(pair, index);
	bool negative = json_object_get_int64(value) < 0;
	*bound = negative ? (uint64_t)json_object_get_int64(value) : json_object_get_uint64(value);
	ranges->negative |= negative;
	ranges->huge |= !negative && *bound > INT64_MAX;
	return json_object_is_type(value, json_type_int);
}

static struct ctf_ranges read_ranges(struct ctf_json_parser *parser, json_object *object, const char *key)
{
	json_object *array = usp_ctf_json_get(parser, object, key, json_type_array, true);
	size_t count = array ? json_object_array_length(array) : 0;
	struct ctf_range *items = allocate(parser, count, sizeof(*items));
	struct ctf_ranges ranges = { .items = items };
	for (; items && ranges.count < count; ranges.count++) {
		json_object *pair = json_object_array_get_idx(array, ranges.count);
		struct ctf_range *range = &items[ranges.count];
		if (!json_object_is_type(pair, json_type_array) || json_object_array_length(pair) != 2 ||
		    !read_bound(pair, 0, &range->low, &ranges) || !read_bound(pair, 1, &range->high, &ranges) ||
		    usp_ordered(range->low, ranges.negative) > usp_ordered(range->high, ranges.negative))
			break;
	}
	if (!count || ranges.count < count || (ranges.negative && ranges.huge))
		ctf_json_fail(parser, "'%s' must be one or more ranges, each as [low, high]", key);
	return ranges;
}

static struct ctf_location read_location(struct ctf_json_parser *parser, json_object *object, const char *key)
{
	static const char *const origins[] = { "packet-header",
					       "packet-context",
					       "event-record-header",
					       "event-record-common-context",
					       "event-record-specific-context",
					       "event-record-payload",
					       NULL };
	json_object *location = usp_ctf_json_get(parser, object, key, json_type_object, true);
	json_object *array = usp_ctf_json_get(parser, location, "path", json_type_array, true);
	struct ctf_location out = { .origin = CTF_RELATIVE };
	if (json_object_object_get_ex(location, "origin", NULL))
		out.origin = read_choice(parser, location, "origin", true, origins);
	size_t count = array ? json_object_array_length(array) : 0;
	const char **path = allocate(parser, count, sizeof(*path));
	for (; path && out.length < count; out.length++) {
		json_object *item = json_object_array_get_idx(array, out.length);
		if (item ? !json_object_is_type(item, json_type_string) : out.length + 1 == count)
			break;
		if (item)
			path[out.length] = usp_intern_string(&parser->schema->words, json_object_get_string(item));
		usp_ctf_json_check(parser, !item || path[out.length]);
	}
	if (!count || out.length < count)
		ctf_json_fail(parser, "the path of '%s' must be names and nulls, and end with a name", key);
	out.path = path;
	return out;
}

static void read_roles(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	json_object *roles = usp_ctf_json_get(parser, object, "roles", json_type_array, false);
	for (size_t i = 0; roles && i < json_object_array_length(roles); i++) {
		const char *text = json_object_get_string(json_object_array_get_idx(roles, i));
		const struct ctf_role_name *role = usp_ctf_role_names;
		while (role->role && !(text && strcmp(role->role, text) == 0))
			role++;
		bool blob = type->base.class == USP_TYPE_BLOB;
		if (!role->role || (role->value == CTF_ROLE_UUID) != blob || (blob && type->base.bits != 128))
			ctf_json_fail(parser, "this field class cannot have the role '%s'", text ?: "null");
		type->roles |= 1U << role->value;
	}
}

static int compare_labels(const void *a, const void *b)
{
	return strcmp(((const struct usp_enum_entry *)a)->label, ((const struct usp_enum_entry *)b)->label);
}

/* Turns an integer with mappings or flags into an enumeration. Flags go in the order of their names. */
static void read_labels(struct ctf_json_parser *parser, json_object *labels, struct ctf_type *type)
{
	if (!labels || !json_object_object_length(labels))
		return;
	USP_AUTO_VEC USP_VEC(struct usp_enum_entry) entries = { 0 };
	json_object_object_foreach(labels, key, value)
	{
		(void)value;
		const char *label = usp_intern_string(&parser->schema->words, key);
		struct ctf_ranges ranges = read_ranges(parser, labels, key);
		if (type->base.is_signed ? ranges.huge : ranges.negative)
			ctf_json_fail(parser, "a range of '%s' does not suit its integer's sign", key);
		for (size_t i = 0; i < ranges.count; i++) {
			struct usp_enum_entry entry = { label, ranges.items[i].low, ranges.items[i].high };
			if (type->base.flags && entry.high >= type->base.bits)
				ctf_json_fail(parser, "the flag '%s' is beyond the length of its bit map", key);
			usp_ctf_json_check(parser, label && usp_vec_push(&entries, entry));
		}
	}
	if (type->base.flags)
		usp_vec_sort(&entries, compare_labels);
	struct ctf_type *container = usp_ctf_type_create(parser->schema, type);
	type->base.entries =
		usp_arena_copy(&parser->schema->arena, entries.items, entries.count * sizeof(*entries.items));
	if (!usp_ctf_json_check(parser, container && type->base.entries) || !container)
		return;
	container->base.flags = false;
	type->base.class = USP_TYPE_ENUM;
	type->base.element = &container->base;
	type->base.length = entries.count;
}

static void read_bits(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	type->base.bits = usp_ctf_json_unsigned(parser, object, "length", true, 1);
	type->base.big_endian = read_choice(parser, object, "byte-order", true,
					    (const char *[]){ "little-endian", "big-endian", NULL });
	if (json_object_object_get_ex(object, "bit-order", NULL))
		type->reversed = type->base.big_endian !=
				 read_choice(parser, object, "bit-order", true,
					     (const char *[]){ "first-to-last", "last-to-first", NULL });
	type->align = read_alignment(parser, object, "alignment");
	uint64_t bits = type->base.bits;
	if (!bits || bits > 64 || (type->base.class == USP_TYPE_FLOAT && bits != 16 && bits != 32 && bits != 64))
		ctf_json_fail(parser, "a length of %llu bits is not supported here", (unsigned long long)bits);
}

static void read_bit_array(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	read_bits(parser, object, type);
	type->base.base = 16;
}

static void read_bit_map(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	read_bit_array(parser, object, type);
	json_object *flags = usp_ctf_json_get(parser, object, "flags", json_type_object, true);
	if (flags && !json_object_object_length(flags))
		ctf_json_fail(parser, "a bit map needs a flag");
	type->base.flags = true;
	read_labels(parser, flags, type);
}

static void read_integer(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	type->base.is_signed = type->base.class == USP_TYPE_SIGNED;
	type->align = 8;
	if (type->extent == CTF_STATIC)
		read_bits(parser, object, type);
	uint64_t base = usp_ctf_json_unsigned(parser, object, "preferred-display-base", false, 10);
	if (base != 2 && base != 8 && base != 10 && base != 16)
		ctf_json_fail(parser, "'preferred-display-base' must be 2, 8, 10 or 16");
	type->base.base = base;
	if (!type->base.is_signed)
		read_roles(parser, object, type);
	read_labels(parser, usp_ctf_json_get(parser, object, "mappings", json_type_object, false), type);
}

static uint64_t read_length(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	if (type->extent == CTF_DYNAMIC)
		type->location = read_location(parser, object, "length-field-location");
	return type->extent == CTF_STATIC ? usp_ctf_json_unsigned(parser, object, "length", true, 0) : 0;
}

static void read_bytes(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	static const char *const encodings[] = { "utf-8", "utf-16be", "utf-16le", "utf-32be", "utf-32le", NULL };
	uint64_t length = read_length(parser, object, type);
	type->base.bits = USP_MIN(length, UINT64_MAX / 8) * 8;
	type->align = 8;
	if (type->base.class == USP_TYPE_BLOB) {
		usp_ctf_json_text(parser, object, "media-type", false);
		read_roles(parser, object, type);
		return;
	}
	size_t encoding = read_choice(parser, object, "encoding", false, encodings);
	type->encoding = encoding ? encodings[encoding] : NULL;
	type->unit = 1U << (encoding + 1) / 2;
}

static void read_array(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	type->base.length = read_length(parser, object, type);
	type->align = read_alignment(parser, object, "minimum-alignment");
	type->base.element = (struct usp_type *)usp_ctf_json_type(parser, object, "element-field-class", true);
}

static void read_members(struct ctf_json_parser *parser, json_object *array, struct ctf_type *type)
{
	bool variant = type->base.class == USP_TYPE_VARIANT;
	size_t count = array ? json_object_array_length(array) : 0;
	struct usp_member *members = allocate(parser, count, sizeof(*members));
	struct ctf_member *details = allocate(parser, count, sizeof(*details));
	for (size_t i = 0; members && details && i < count && parser->status == USP_OK; i++) {
		json_object *member = json_object_array_get_idx(array, i);
		const char *name = usp_ctf_json_text(parser, member, "name", !variant);
		details[i].spelling = members[i].name = name ?: "";
		members[i].type = (struct usp_type *)usp_ctf_json_type(parser, member, "field-class", true);
		if (variant)
			details[i].ranges = read_ranges(parser, member, "selector-field-ranges");
		usp_ctf_json_extras(parser, member);
	}
	type->base.members = members;
	type->base.length = count;
	type->details = details;
}

static void read_structure(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	type->align = read_alignment(parser, object, "minimum-alignment");
	read_members(parser, usp_ctf_json_get(parser, object, "member-classes", json_type_array, false), type);
}

static void read_variant(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	type->location = read_location(parser, object, "selector-field-location");
	read_members(parser, usp_ctf_json_get(parser, object, "options", json_type_array, true), type);
	if (!type->base.length)
		ctf_json_fail(parser, "a variant needs an option");
}

static void read_optional(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type)
{
	type->location = read_location(parser, object, "selector-field-location");
	type->base.element = (struct usp_type *)usp_ctf_json_type(parser, object, "field-class", true);
	if (json_object_object_get_ex(object, "selector-field-ranges", NULL))
		type->ranges = read_ranges(parser, object, "selector-field-ranges");
}

static const struct field_class {
	const char *name;
	enum usp_type_class class;
	enum ctf_extent extent;
	void (*read)(struct ctf_json_parser *parser, json_object *object, struct ctf_type *type);
} field_classes[] = {
	{ "fixed-length-unsigned-integer", USP_TYPE_UNSIGNED, CTF_STATIC, read_integer },
	{ "fixed-length-signed-integer", USP_TYPE_SIGNED, CTF_STATIC, read_integer },
	{ "variable-length-unsigned-integer", USP_TYPE_UNSIGNED, CTF_LEB128, read_integer },
	{ "variable-length-signed-integer", USP_TYPE_SIGNED, CTF_LEB128, read_integer },
	{ "fixed-length-bit-array", USP_TYPE_UNSIGNED, CTF_STATIC, read_bit_array },
	{ "fixed-length-bit-map", USP_TYPE_UNSIGNED, CTF_STATIC, read_bit_map },
	{ "fixed-length-boolean", USP_TYPE_BOOL, CTF_STATIC, read_bits },
	{ "fixed-length-floating-point-number", USP_TYPE_FLOAT, CTF_STATIC, read_bits },
	{ "null-terminated-string", USP_TYPE_STRING, CTF_TERMINATED, read_bytes },
	{ "static-length-string", USP_TYPE_STRING, CTF_STATIC, read_bytes },
	{ "dynamic-length-string", USP_TYPE_STRING, CTF_DYNAMIC, read_bytes },
	{ "static-length-blob", USP_TYPE_BLOB, CTF_STATIC, read_bytes },
	{ "dynamic-length-blob", USP_TYPE_BLOB, CTF_DYNAMIC, read_bytes },
	{ "static-length-array", USP_TYPE_ARRAY, CTF_STATIC, read_array },
	{ "dynamic-length-array", USP_TYPE_SEQUENCE, CTF_DYNAMIC, read_array },
	{ "structure", USP_TYPE_STRUCT, CTF_STATIC, read_structure },
	{ "variant", USP_TYPE_VARIANT, CTF_DYNAMIC, read_variant },
	{ "optional", USP_TYPE_OPTIONAL, CTF_DYNAMIC, read_optional },
};

static struct ctf_type *read_field_class(struct ctf_json_parser *parser, json_object *object)
{
	const char *name = usp_ctf_json_text(parser, object, "type", true);
	const struct field_class *class = field_classes;
	while (strcmp(class->name, name) != 0) {
		if (++class == field_classes + USP_COUNT(field_classes)) {
			ctf_json_fail(parser, "there is no field class of type '%s'", name);
			return NULL;
		}
	}
	struct ctf_type prototype = { .base.class = class->class, .extent = class->extent, .line = parser->line };
	usp_ctf_json_extras(parser, object);
	class->read(parser, object, &prototype);
	struct ctf_type *type = usp_ctf_type_create(parser->schema, &prototype);
	if (usp_ctf_json_check(parser, type))
		parser->status = usp_ctf_type_finish(parser->schema, type, parser->err);
	return parser->status == USP_OK ? type : NULL;
}

struct ctf_type *usp_ctf_json_type(struct ctf_json_parser *parser, json_object *object, const char *key, bool required)
{
	json_object *value = json_object_object_get(object, key);
	if (!json_object_is_type(value, json_type_string)) {
		value = usp_ctf_json_get(parser, object, key, json_type_object, required);
		return value ? read_field_class(parser, value) : NULL;
	}
	const char *name = json_object_get_string(value);
	uint32_t id = usp_interner_find(&parser->alias_names, name, strlen(name));
	if (id >= parser->aliases.count)
		ctf_json_fail(parser, "the alias '%s' is not declared", name);
	return parser->status == USP_OK ? parser->aliases.items[id] : NULL;
}
