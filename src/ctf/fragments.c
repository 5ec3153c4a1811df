/* CTF 2 metadata: a sequence of JSON fragments. */
#include "ctf/fragments.h"

enum {
	MOST_VALUES = 1 << 20
};

bool usp_ctf_json_check(struct ctf_json_parser *parser, bool ok)
{
	if (!ok && parser->status == USP_OK)
		parser->status = usp_fail_nomem(parser->err);
	return parser->status == USP_OK;
}

json_object *usp_ctf_json_get(struct ctf_json_parser *parser, json_object *object, const char *key, json_type type,
			      bool required)
{
	json_object *value = NULL;
	bool present = json_object_object_get_ex(object, key, &value);
	if (!present && required)
		ctf_json_fail(parser, "'%s' is missing", key);
	if (present && !json_object_is_type(value, type))
		ctf_json_fail(parser, "'%s' must be of type %s", key, json_type_to_name(type));
	return parser->status == USP_OK ? value : NULL;
}

const char *usp_ctf_json_text(struct ctf_json_parser *parser, json_object *object, const char *key, bool required)
{
	json_object *value = usp_ctf_json_get(parser, object, key, json_type_string, required);
	const char *text = value ? usp_intern_string(&parser->schema->words, json_object_get_string(value)) : NULL;
	usp_ctf_json_check(parser, text || !value);
	return text || !required ? text : "";
}

uint64_t usp_ctf_json_unsigned(struct ctf_json_parser *parser, json_object *object, const char *key, bool required,
			       uint64_t fallback)
{
	json_object *value = usp_ctf_json_get(parser, object, key, json_type_int, required);
	if (value && json_object_get_int64(value) < 0)
		ctf_json_fail(parser, "'%s' must not be negative", key);
	return value && parser->status == USP_OK ? json_object_get_uint64(value) : fallback;
}

void usp_ctf_json_extras(struct ctf_json_parser *parser, json_object *object)
{
	usp_ctf_json_get(parser, object, "attributes", json_type_object, false);
	json_object *extensions = usp_ctf_json_get(parser, object, "extensions", json_type_object, false);
	if (extensions && json_object_object_length(extensions))
		ctf_json_fail(parser, "the trace needs an extension of CTF 2, and none is supported");
}

static void read_scope(struct ctf_json_parser *parser, json_object *fragment, const char *key, struct ctf_scope *scope)
{
	scope->type = usp_ctf_json_type(parser, fragment, key, false);
	if (scope->type && scope->type->base.class != USP_TYPE_STRUCT)
		ctf_json_fail(parser, "'%s' must be a structure", key);
}

/* The namespace, name and uid as one text; NULL without a uid. */
static const char *read_identity(struct ctf_json_parser *parser, json_object *object)
{
	const char *space = usp_ctf_json_text(parser, object, "namespace", false);
	const char *name = usp_ctf_json_text(parser, object, "name", false);
	const char *uid = usp_ctf_json_text(parser, object, "uid", false);
	if (!uid)
		return NULL;
	const char *identity = usp_arena_printf(&parser->schema->arena, "%s\n%s\n%s", space ?: "", name ?: "", uid);
	usp_ctf_json_check(parser, identity);
	return identity;
}

static void read_preamble(struct ctf_json_parser *parser, json_object *fragment)
{
	if (usp_ctf_json_unsigned(parser, fragment, "version", true, 2) != 2)
		ctf_json_fail(parser, "the version is not 2");
	json_object *uuid = usp_ctf_json_get(parser, fragment, "uuid", json_type_array, false);
	for (size_t i = 0; uuid && i < 16; i++) {
		json_object *byte = json_object_array_get_idx(uuid, i);
		if (json_object_array_length(uuid) != 16 || !json_object_is_type(byte, json_type_int) ||
		    (uint64_t)json_object_get_int64(byte) > UINT8_MAX)
			ctf_json_fail(parser, "'uuid' must be 16 bytes");
	}
}

static void read_alias(struct ctf_json_parser *parser, json_object *fragment)
{
	const char *name = usp_ctf_json_text(parser, fragment, "name", true);
	struct ctf_type *type = usp_ctf_json_type(parser, fragment, "field-class", true);
	if (!type)
		return;
	uint32_t id = usp_intern(&parser->alias_names, name, strlen(name));
	if (id < parser->aliases.count)
		ctf_json_fail(parser, "the alias '%s' is declared twice", name);
	if (usp_ctf_json_check(parser, id != USP_NO_ID && usp_vec_push(&parser->aliases, type)) && !type->base.name) {
		type->base.name = name;
		type->base.global = true;
		usp_ctf_json_check(parser, usp_vec_push(&parser->schema->global_types, &type->base));
	}
}

static void read_trace_class(struct ctf_json_parser *parser, json_object *fragment)
{
	struct ctf_schema *schema = parser->schema;
	if (parser->has_trace_class)
		ctf_json_fail(parser, "there are two trace classes");
	parser->has_trace_class = true;
	schema->identity = read_identity(parser, fragment);
	read_scope(parser, fragment, "packet-header-field-class", &schema->packet_header);
	json_object *environment = usp_ctf_json_get(parser, fragment, "environment", json_type_object, false);
	if (!environment)
		return;
	json_object_object_foreach(environment, key, value)
	{
		if (!json_object_is_type(value, json_type_string) && !json_object_is_type(value, json_type_int)) {
			ctf_json_fail(parser, "'%s' must be a string or an integer", key);
			return;
		}
		const char *text = json_object_get_string(value);
		usp_ctf_json_check(parser,
				   text && usp_ctf_add_setting(schema, key, usp_arena_strdup(&schema->arena, text)));
	}
}

static void read_clock_class(struct ctf_json_parser *parser, json_object *fragment)
{
	struct ctf_clock clock = { .id = usp_ctf_json_text(parser, fragment, "id", true) };
	clock.name = usp_ctf_json_text(parser, fragment, "name", false);
	clock.name = clock.name ?: clock.id;
	clock.frequency = usp_ctf_json_unsigned(parser, fragment, "frequency", true, 1);
	json_object *offset = usp_ctf_json_get(parser, fragment, "offset-from-origin", json_type_object, false);
	clock.offset_seconds = json_object_get_int64(usp_ctf_json_get(parser, offset, "seconds", json_type_int, false));
	clock.offset_cycles = usp_ctf_json_unsigned(parser, offset, "cycles", false, 0);
	if (clock.offset_cycles >= clock.frequency)
		ctf_json_fail(parser, "a clock's frequency must be above 0, and above the cycles of its offset");
	json_object *origin = json_object_object_get(fragment, "origin");
	bool custom = json_object_is_type(origin, json_type_object);
	clock.unix_epoch = origin && !custom;
	if (clock.unix_epoch && strcmp(json_object_get_string(origin), "unix-epoch") != 0)
		ctf_json_fail(parser, "'origin' must be \"unix-epoch\" or an object");
	clock.identity = read_identity(parser, custom ? origin : fragment);
	clock.identity = clock.identity ?: clock.name;
	if (parser->status == USP_OK)
		parser->status = usp_ctf_add_clock(parser->schema, &clock, parser->err);
}

static void read_stream_class(struct ctf_json_parser *parser, json_object *fragment)
{
	struct ctf_stream_class stream = { .id = usp_ctf_json_unsigned(parser, fragment, "id", false, 0),
					   .has_id = true,
					   .line = parser->line };
	const char *clock = usp_ctf_json_text(parser, fragment, "default-clock-class-id", false);
	if (clock && !(stream.clock = usp_ctf_find_clock(parser->schema, clock)))
		ctf_json_fail(parser, "the clock class '%s' is not declared", clock);
	read_scope(parser, fragment, "packet-context-field-class", &stream.packet_context);
	read_scope(parser, fragment, "event-record-header-field-class", &stream.event_header);
	read_scope(parser, fragment, "event-record-common-context-field-class", &stream.common_context);
	usp_ctf_json_check(parser, usp_vec_push(&parser->schema->streams, stream) &&
					   usp_map_set(&parser->stream_ids, stream.id, true));
}

/* CTF 2 has no property for it, so each producer keeps it among its own attributes. */
static const char *read_description(struct ctf_json_parser *parser, json_object *fragment)
{
	static const char *const namespaces[] = { "babeltrace.org,2020", "lttng.org,2009" };
	json_object *attributes = json_object_object_get(fragment, "attributes");
	for (size_t i = 0; i < USP_COUNT(namespaces); i++) {
		json_object *own = json_object_object_get(attributes, namespaces[i]);
		if (json_object_is_type(json_object_object_get(own, "emf-uri"), json_type_string))
			return usp_ctf_json_text(parser, own, "emf-uri", false);
	}
	return NULL;
}

static void read_event_class(struct ctf_json_parser *parser, json_object *fragment)
{
	struct ctf_event_class event = { .has_id = true, .line = parser->line };
	event.id = usp_ctf_json_unsigned(parser, fragment, "id", false, 0);
	event.stream_class = usp_ctf_json_unsigned(parser, fragment, "data-stream-class-id", false, 0);
	event.name = usp_ctf_json_text(parser, fragment, "name", false);
	if (!usp_map_get(&parser->stream_ids, event.stream_class))
		ctf_json_fail(parser, "an event record class comes before its data stream class");
	event.description = read_description(parser, fragment);
	read_scope(parser, fragment, "specific-context-field-class", &event.context);
	read_scope(parser, fragment, "payload-field-class", &event.payload);
	usp_ctf_json_check(parser, usp_vec_push(&parser->schema->events, event));
}

static void read_fragment(struct ctf_json_parser *parser, json_object *fragment)
{
	static const struct {
		const char *type;
		void (*read)(struct ctf_json_parser *parser, json_object *fragment);
	} kinds[] = {
		{ "preamble", read_preamble },
		{ "field-class-alias", read_alias },
		{ "trace-class", read_trace_class },
		{ "clock-class", read_clock_class },
		{ "data-stream-class", read_stream_class },
		{ "event-record-class", read_event_class },
	};
	const char *type = usp_ctf_json_text(parser, fragment, "type", true);
	if ((strcmp(type, "preamble") == 0) == parser->has_preamble)
		ctf_json_fail(parser, "the first fragment, and no other, must be the preamble");
	parser->has_preamble = true;
	usp_ctf_json_extras(parser, fragment);
	for (size_t i = 0; i < USP_COUNT(kinds); i++) {
		if (strcmp(type, kinds[i].type) == 0) {
			kinds[i].read(parser, fragment);
			return;
		}
	}
	ctf_json_fail(parser, "there is no fragment of type '%s'", type);
}

static unsigned count_of(char c, const char *text, size_t size)
{
	unsigned count = 0;
	for (size_t i = 0; i < size; i++)
		count += text[i] == c;
	return count;
}

static void parse_fragment(struct ctf_json_parser *parser, json_tokener *tokener, const char *text, size_t size)
{
	// json-c takes up to 800 bytes for each, however short its text.
	if (count_of('{', text, size) + count_of('[', text, size) + count_of(',', text, size) > MOST_VALUES) {
		parser->status = usp_fail(parser->err, USP_E_LIMIT, "a fragment has more than the limit of %d values",
					  MOST_VALUES);
		return;
	}
	json_tokener_reset(tokener);
	json_object *fragment = json_tokener_parse_ex(tokener, text, size);
	enum json_tokener_error error = json_tokener_get_error(tokener);
	if (error == json_tokener_success) {
		read_fragment(parser, fragment);
	} else {
		parser->line += count_of('\n', text, json_tokener_get_parse_end(tokener));
		if (error == json_tokener_error_depth)
			parser->status = usp_fail_nesting(parser->err);
		ctf_json_fail(parser, "bad JSON: %s",
			      error == json_tokener_continue ? "the fragment ends early"
							     : json_tokener_error_desc(error));
	}
	json_object_put(fragment);
}

enum usp_status usp_ctf_parse_json(struct ctf_schema *schema, const char *text, size_t size, struct usp_error *err)
{
	struct ctf_json_parser parser = { .schema = schema, .line = 1, .err = err };
	// A structure's member is three levels of JSON below it.
	json_tokener *tokener = json_tokener_new_ex(3 * USP_MAX_NESTING + 16);
	if (!tokener)
		return usp_fail_nomem(err);
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	for (const char *at = text, *end = text + size; at < end && parser.status == USP_OK; at++) {
		const char *separator = memchr(at, CTF_FRAGMENT_START, end - at);
		size_t length = (separator ? separator : end) - at;
		if (strspn(at, " \t\r\n") < length)
			parse_fragment(&parser, tokener, at, length);
		parser.line += parser.status == USP_OK ? count_of('\n', at, length) : 0;
		at += length;
	}
	if (!schema->streams.count)
		ctf_json_fail(&parser, "there is no data stream class");
	if (parser.status != USP_OK)
		usp_error_prefix(err, "line %u", parser.line);
	json_tokener_free(tokener);
	usp_interner_deinit(&parser.alias_names);
	usp_vec_deinit(&parser.aliases);
	usp_map_deinit(&parser.stream_ids);
	return parser.status;
}
