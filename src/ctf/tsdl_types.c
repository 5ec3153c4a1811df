/* TSDL's declarations: the names of types and their scopes, compound types, and declarators. */
#include "ctf/tsdl.h"

struct members {
	USP_VEC(struct usp_member) shown;
	USP_VEC(struct ctf_member) details;
};

static void members_deinit(struct members *members)
{
	usp_vec_deinit(&members->shown);
	usp_vec_deinit(&members->details);
}

void usp_tsdl_open_scope(struct tsdl_parser *parser)
{
	parser->scope++;
}

void usp_tsdl_close_scope(struct tsdl_parser *parser)
{
	for (; parser->shadowed.count; parser->shadowed.count--) {
		const struct tsdl_shadowed *last = &parser->shadowed.items[parser->shadowed.count - 1];
		if (parser->bindings.items[last->name].scope < parser->scope)
			break;
		parser->bindings.items[last->name] = last->binding;
	}
	parser->scope--;
}

static struct ctf_type *bound_type(const struct tsdl_parser *parser, const char *name)
{
	uint32_t id = usp_interner_find(&parser->names, name, strlen(name));
	return id < parser->bindings.count ? parser->bindings.items[id].type : NULL;
}

static enum usp_status look_up(struct tsdl_parser *parser, const char *name, struct ctf_type **out)
{
	*out = bound_type(parser, name);
	return *out ? USP_OK : tsdl_fail(parser, "the type '%s' is not declared", name);
}

/* `key` is the name, after "struct " or the like if it has one. A type keeps the first name that it is given. */
static enum usp_status bind(struct tsdl_parser *parser, const char *key, const char *name, struct ctf_type *type)
{
	uint32_t id = usp_intern(&parser->names, key, strlen(key));
	if (id == USP_NO_ID || !usp_vec_extend_to(&parser->bindings, (size_t)id + 1))
		return usp_fail_nomem(parser->err);
	struct tsdl_binding *binding = &parser->bindings.items[id];
	if (binding->type && binding->scope == parser->scope)
		return tsdl_fail(parser, "the type '%s' is declared twice", key);
	if (!usp_vec_push(&parser->shadowed, (struct tsdl_shadowed){ id, *binding }))
		return usp_fail_nomem(parser->err);
	*binding = (struct tsdl_binding){ type, parser->scope };
	if (type->base.name)
		return USP_OK;
	type->base.name = usp_intern_string(&parser->schema->words, name);
	type->base.global = !parser->scope;
	if (!type->base.name || (type->base.global && !usp_vec_push(&parser->schema->global_types, &type->base)))
		return usp_fail_nomem(parser->err);
	return USP_OK;
}

static enum usp_status create(struct tsdl_parser *parser, const struct ctf_type *prototype, struct ctf_type **out)
{
	*out = usp_ctf_type_create(parser->schema, prototype);
	if (!*out)
		return usp_fail_nomem(parser->err);
	(*out)->line = parser->last_line;
	return usp_ctf_type_finish(parser->schema, *out, parser->err);
}

static enum usp_status parse_name(struct tsdl_parser *parser, const char **out)
{
	if (parser->token.kind != TSDL_WORD || usp_tsdl_at_keyword(parser))
		return tsdl_unexpected(parser, "a name");
	*out = usp_arena_copy(&parser->schema->arena, parser->token.text, parser->token.length);
	return *out ? usp_tsdl_advance(parser) : usp_fail_nomem(parser->err);
}

/* A typealias may spell a type with C's words, as in "unsigned long". No other declaration may take one as a type's
 * name. */
static enum usp_status check_name(struct tsdl_parser *parser, const char *name)
{
	static const char *const keywords[] = { "_Bool",  "_Complex", "_Imaginary", "char", "const",
						"double", "float",    "int",	    "long", "short",
						"signed", "unsigned", "void" };
	for (size_t i = 0; i < USP_COUNT(keywords); i++)
		if (*name == *keywords[i] && strcmp(name, keywords[i]) == 0)
			return tsdl_fail(parser, "'%s' is a keyword, and cannot be the name of a new type", name);
	return USP_OK;
}

static enum usp_status parse_location(struct tsdl_parser *parser, const char *text, struct ctf_location *out)
{
	static const char *const prefixes[CTF_ROOT_COUNT] = {
		"trace.packet.header.",	 "stream.packet.context.", "stream.event.header.",
		"stream.event.context.", "event.context.",	   "event.fields.",
	};
	*out = (struct ctf_location){ 0 };
	while (out->origin < CTF_ROOT_COUNT && !usp_starts_with(text, prefixes[out->origin]))
		out->origin++;
	text += out->origin == CTF_RELATIVE ? 0 : strlen(prefixes[out->origin]);
	char *rest = usp_arena_strdup(&parser->schema->arena, text);
	const char **path = usp_arena_alloc(&parser->schema->arena, strlen(text) / 2 + 1, sizeof(*path));
	if (!rest || !path)
		return usp_fail_nomem(parser->err);
	for (const char *name; (name = strsep(&rest, "."));)
		path[out->length++] = name;
	out->path = path;
	return USP_OK;
}

/* Makes an array, a sequence or, of characters, a string. */
static enum usp_status make_list(struct tsdl_parser *parser, struct tsdl_value length, struct ctf_type **type)
{
	struct ctf_type list = { .base = { .class = USP_TYPE_ARRAY, .element = &(*type)->base } };
	if (length.kind == TSDL_WORD && usp_starts_with(length.text, "env.")) {
		const char *value = usp_ctf_environment(parser->schema, length.text + strlen("env."));
		if (!value || !*value || value[strspn(value, "0123456789")])
			return tsdl_fail(parser, "'%s' is no length", length.text);
		list.base.length = strtoull(value, NULL, 10);
	} else if (length.kind == TSDL_WORD) {
		list.base.class = USP_TYPE_SEQUENCE;
		list.extent = CTF_DYNAMIC;
		USP_TRY(parse_location(parser, length.text, &list.location));
	} else {
		USP_TRY(usp_tsdl_unsigned(parser, "the length of an array", &length, &list.base.length));
	}
	const struct ctf_type *element = *type;
	if (element->character && element->base.bits == 8 && element->align == 8 && !element->base.element) {
		list.base = (struct usp_type){ .class = USP_TYPE_STRING,
					       .bits = USP_MIN(list.base.length, UINT64_MAX / 8) * 8 };
		list.align = 8;
		list.unit = 1;
	}
	return create(parser, &list, type);
}

/* x[2][3] is 2 rows of 3, so the last brackets apply first. */
static enum usp_status parse_brackets(struct tsdl_parser *parser, unsigned depth, struct ctf_type **type)
{
	if (!tsdl_at(parser, "["))
		return USP_OK;
	if (depth > USP_MAX_NESTING)
		return usp_fail_nesting(parser->err);
	struct tsdl_value length;
	USP_TRY(usp_tsdl_advance(parser));
	USP_TRY(usp_tsdl_value(parser, &length));
	USP_TRY(usp_tsdl_expect(parser, "]"));
	USP_TRY(parse_brackets(parser, depth + 1, type));
	return make_list(parser, length, type);
}

/* As in C: `uint8_t a:3`. */
static enum usp_status parse_bit_field(struct tsdl_parser *parser, struct ctf_type **type)
{
	struct tsdl_value width;
	struct ctf_type narrow = **type;
	USP_TRY(usp_tsdl_advance(parser));
	USP_TRY(usp_tsdl_value(parser, &width));
	if (!usp_type_is_integer(&narrow.base) || width.negative || !width.magnitude ||
	    width.magnitude > narrow.base.bits)
		return tsdl_fail(parser, "a bit field needs an integer type, and a width within its size");
	narrow.base.name = NULL;
	narrow.base.bits = width.magnitude;
	narrow.align = 1;
	return create(parser, &narrow, type);
}

/* Gathers words and stars, as in "unsigned long *". If `declarator` is given, a last word goes there instead. */
static enum usp_status parse_words(struct tsdl_parser *parser, struct usp_buffer *words, const char **declarator)
{
	size_t last = 0;
	while ((parser->token.kind == TSDL_WORD && !usp_tsdl_at_keyword(parser)) || tsdl_at(parser, "*")) {
		last = words->count;
		usp_buffer_fill(words, ' ', last > 0);
		usp_buffer_append(words, parser->token.text, parser->token.length);
		USP_TRY(usp_tsdl_advance(parser));
	}
	if (words->failed)
		return usp_fail_nomem(parser->err);
	if (!words->count)
		return tsdl_unexpected(parser, "the name of a type");
	if (!declarator || !last || words->items[last + 1] == '*')
		return USP_OK;
	*declarator = usp_intern_string(&parser->schema->words, usp_buffer_string(words) + last + 1);
	words->count = last;
	return *declarator ? USP_OK : usp_fail_nomem(parser->err);
}

static enum usp_status parse_specifier(struct tsdl_parser *parser, struct ctf_type **out, const char **declarator);

static enum usp_status add_member(struct tsdl_parser *parser, struct members *members, const char *name,
				  const struct ctf_type *type)
{
	if (!usp_vec_push(&members->shown, (struct usp_member){ name + (*name == '_'), &type->base }) ||
	    !usp_vec_push(&members->details, (struct ctf_member){ .spelling = name }))
		return usp_fail_nomem(parser->err);
	return USP_OK;
}

/* An alias of a type that has a name is another name for it; of a plain integer, a type of its own. */
static enum usp_status bind_alias(struct tsdl_parser *parser, const char *name, struct ctf_type *type)
{
	if (type->base.name && !type->base.element && !type->base.members && type->base.class != USP_TYPE_STRUCT) {
		USP_TRY(create(parser, type, &type));
		type->base.name = NULL;
	}
	return bind(parser, name, name, type);
}

static bool at_compound(const struct tsdl_parser *parser)
{
	return tsdl_at(parser, "struct") || tsdl_at(parser, "enum") || tsdl_at(parser, "variant");
}

/* A type and the names declared with it: members or, if that is NULL, a typedef's. */
static enum usp_status parse_declarators(struct tsdl_parser *parser, struct members *members)
{
	struct ctf_type *base;
	const char *name = NULL;
	bool compound = at_compound(parser);
	USP_TRY(parse_specifier(parser, &base, &name));
	if (members && compound && tsdl_at(parser, ";"))
		return usp_tsdl_advance(parser);
	for (;; name = NULL) {
		struct ctf_type *type = base;
		if (!name)
			USP_TRY(parse_name(parser, &name));
		if (!members)
			USP_TRY(check_name(parser, name));
		USP_TRY(members && tsdl_at(parser, ":") ? parse_bit_field(parser, &type)
							: parse_brackets(parser, 0, &type));
		USP_TRY(members ? add_member(parser, members, name, type) : bind_alias(parser, name, type));
		if (!tsdl_at(parser, ","))
			return usp_tsdl_expect(parser, ";");
		USP_TRY(usp_tsdl_advance(parser));
	}
}

/* `_a` is shown as `a`, unless another member is. */
static void keep_names_apart(struct ctf_type *type)
{
	struct usp_member *members = (struct usp_member *)type->base.members;
	for (size_t i = 0; i < type->base.length; i++)
		if (members[i].name != type->details[i].spelling && *members[i].name != '_' &&
		    usp_ctf_find_member(type, members[i].name) != SIZE_MAX)
			members[i].name = type->details[i].spelling;
}

static enum usp_status parse_members(struct tsdl_parser *parser, struct ctf_type *type)
{
	USP_AUTO_DEINIT(members) struct members members = { 0 };
	USP_TRY(usp_tsdl_expect(parser, "{"));
	usp_tsdl_open_scope(parser);
	while (!tsdl_at(parser, "}")) {
		bool alias = tsdl_at(parser, "typealias") || tsdl_at(parser, "typedef") || tsdl_at(parser, ";");
		USP_TRY(alias ? usp_tsdl_declaration(parser) : parse_declarators(parser, &members));
	}
	usp_tsdl_close_scope(parser);
	struct usp_arena *arena = &parser->schema->arena;
	type->base.length = members.shown.count;
	type->base.members =
		usp_arena_copy(arena, members.shown.items, members.shown.count * sizeof(struct usp_member));
	type->details = usp_arena_copy(arena, members.details.items, members.details.count * sizeof(struct ctf_member));
	return type->base.members && type->details ? usp_tsdl_advance(parser) : usp_fail_nomem(parser->err);
}

static enum usp_status parse_struct_body(struct tsdl_parser *parser, struct ctf_type *type)
{
	type->base.class = USP_TYPE_STRUCT;
	USP_TRY(parse_members(parser, type));
	if (!tsdl_at(parser, "align"))
		return USP_OK;
	struct tsdl_value align;
	USP_TRY(usp_tsdl_advance(parser));
	USP_TRY(usp_tsdl_expect(parser, "("));
	USP_TRY(usp_tsdl_value(parser, &align));
	USP_TRY(usp_tsdl_unsigned(parser, "align", &align, &type->align));
	if (!type->align || (type->align & (type->align - 1)))
		return tsdl_fail(parser, "'align' must be a power of two");
	return usp_tsdl_expect(parser, ")");
}

static enum usp_status parse_enum_body(struct tsdl_parser *parser, struct ctf_type *type)
{
	struct ctf_type *container;
	if (tsdl_at(parser, ":")) {
		USP_TRY(usp_tsdl_advance(parser));
		USP_TRY(usp_tsdl_type(parser, &container));
	} else {
		USP_TRY(look_up(parser, "int", &container));
	}
	if (container->base.class != USP_TYPE_SIGNED && container->base.class != USP_TYPE_UNSIGNED)
		return tsdl_fail(parser, "the container of an enumeration must be an integer");
	*type = *container;
	type->base.class = USP_TYPE_ENUM;
	type->base.name = NULL;
	type->base.element = &container->base;
	return usp_tsdl_enumerators(parser, type);
}

static enum usp_status parse_tag(struct tsdl_parser *parser, struct ctf_location *location)
{
	struct tsdl_value tag;
	USP_TRY(usp_tsdl_advance(parser));
	if (parser->token.kind != TSDL_WORD || tsdl_at(parser, "variant"))
		return tsdl_unexpected(parser, "the name of the variant's tag");
	USP_TRY(usp_tsdl_value(parser, &tag));
	USP_TRY(parse_location(parser, tag.text, location));
	return usp_tsdl_expect(parser, ">");
}

/* A struct, an enum or a variant: a body, a name, or both. */
static enum usp_status parse_compound(struct tsdl_parser *parser, struct ctf_type **out)
{
	bool variant = tsdl_at(parser, "variant"), enumeration = tsdl_at(parser, "enum");
	struct ctf_type type = { .base.class = USP_TYPE_VARIANT, .extent = variant ? CTF_DYNAMIC : CTF_STATIC };
	const char *name = NULL, *key = NULL;
	struct tsdl_token keyword = parser->token;
	USP_TRY(usp_tsdl_advance(parser));
	if (parser->token.kind == TSDL_WORD) {
		USP_TRY(parse_name(parser, &name));
		USP_TRY(check_name(parser, name));
		key = usp_arena_printf(&parser->schema->arena, "%.*s %s", (int)keyword.length, keyword.text, name);
		if (!key)
			return usp_fail_nomem(parser->err);
	}
	if (variant && tsdl_at(parser, "<"))
		USP_TRY(parse_tag(parser, &type.location));
	if (name && !tsdl_at(parser, "{") && !(enumeration && tsdl_at(parser, ":"))) {
		USP_TRY(look_up(parser, key, out));
		if (!type.location.length)
			return USP_OK;
		struct ctf_type tagged = **out;
		tagged.location = type.location;
		return create(parser, &tagged, out);
	}
	if (enumeration)
		USP_TRY(parse_enum_body(parser, &type));
	else
		USP_TRY(variant ? parse_members(parser, &type) : parse_struct_body(parser, &type));
	USP_TRY(create(parser, &type, out));
	if (!enumeration)
		keep_names_apart(*out);
	return name ? bind(parser, key, name, *out) : USP_OK;
}

static const struct {
	const char *keyword;
	enum usp_status (*parse)(struct tsdl_parser *parser, struct ctf_type *type);
} scalars[] = { { "integer", usp_tsdl_integer }, { "floating_point", usp_tsdl_float }, { "string", usp_tsdl_string } };

/* A type's name may be several words, so it takes the first declarator's name with it, into `declarator`. */
static enum usp_status parse_specifier(struct tsdl_parser *parser, struct ctf_type **out, const char **declarator)
{
	if (tsdl_at(parser, "const"))
		USP_TRY(usp_tsdl_advance(parser));
	if (at_compound(parser)) {
		if (++parser->depth > USP_MAX_NESTING + 1)
			return usp_fail_nesting(parser->err);
		USP_TRY(parse_compound(parser, out));
		parser->depth--;
		return USP_OK;
	}
	for (size_t i = 0; i < USP_COUNT(scalars); i++) {
		if (!tsdl_at(parser, scalars[i].keyword))
			continue;
		struct ctf_type type = { 0 };
		USP_TRY(usp_tsdl_advance(parser));
		USP_TRY(scalars[i].parse(parser, &type));
		return create(parser, &type, out);
	}
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer words = { 0 };
	USP_TRY(parse_words(parser, &words, declarator));
	return look_up(parser, usp_buffer_string(&words), out);
}

enum usp_status usp_tsdl_type(struct tsdl_parser *parser, struct ctf_type **out)
{
	return parse_specifier(parser, out, NULL);
}

static enum usp_status parse_typealias(struct tsdl_parser *parser)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer name = { 0 };
	struct ctf_type *type;
	USP_TRY(usp_tsdl_type(parser, &type));
	USP_TRY(parse_brackets(parser, 0, &type));
	USP_TRY(usp_tsdl_expect(parser, ":="));
	if (tsdl_at(parser, "const"))
		USP_TRY(usp_tsdl_advance(parser));
	USP_TRY(parse_words(parser, &name, NULL));
	USP_TRY(bind_alias(parser, usp_buffer_string(&name), type));
	return usp_tsdl_expect(parser, ";");
}

bool usp_tsdl_at_declaration(const struct tsdl_parser *parser)
{
	return tsdl_at(parser, "typealias") || tsdl_at(parser, "typedef") || tsdl_at(parser, ";") ||
	       at_compound(parser);
}

enum usp_status usp_tsdl_declaration(struct tsdl_parser *parser)
{
	bool alias = tsdl_at(parser, "typealias");
	if (alias || tsdl_at(parser, "typedef")) {
		USP_TRY(usp_tsdl_advance(parser));
		return alias ? parse_typealias(parser) : parse_declarators(parser, NULL);
	}
	// As in C's grammar, one declaration may list several types.
	for (struct ctf_type *type; at_compound(parser);)
		USP_TRY(usp_tsdl_type(parser, &type));
	return usp_tsdl_expect(parser, ";");
}
