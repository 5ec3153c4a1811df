/* TSDL's top level: the trace, env, clock, stream and event blocks. Attributes that we do not know are allowed. */
#include "ctf/tsdl.h"

#include <ctype.h>
#include <inttypes.h>

/* One attribute of a block: `name = value` or `name := type`. */
struct entry {
	const char *name;
	struct tsdl_value value;
	struct ctf_type *type;
};

/* What the block in progress has said. */
struct block {
	bool has_trace, has_byte_order;
	struct ctf_clock clock;
	struct tsdl_value clock_offset;
	struct ctf_stream_class stream;
	struct ctf_event_class event;
};

static bool is(const struct entry *entry, const char *name)
{
	return strcmp(entry->name, name) == 0;
}

static enum usp_status take_text(struct tsdl_parser *parser, const struct entry *entry, const char **out)
{
	if (entry->value.kind != TSDL_WORD && entry->value.kind != TSDL_STRING)
		return tsdl_fail(parser, "'%s' must be a string", entry->name);
	*out = entry->value.text;
	return USP_OK;
}

static enum usp_status take_id(struct tsdl_parser *parser, const struct entry *entry, uint64_t *id, bool *has)
{
	if (*has)
		return tsdl_fail(parser, "'%s' is set twice", entry->name);
	*has = true;
	return usp_tsdl_unsigned(parser, entry->name, &entry->value, id);
}

static enum usp_status take_scope(struct tsdl_parser *parser, const struct entry *entry, struct ctf_scope *scope)
{
	if (!entry->type || entry->type->base.class != USP_TYPE_STRUCT || scope->type)
		return tsdl_fail(parser, "'%s' must be set once, with := and a structure", entry->name);
	scope->type = entry->type;
	return USP_OK;
}

static enum usp_status take_uuid(struct tsdl_parser *parser, const struct entry *entry, const char **out)
{
	const char *at = *out = entry->value.text, *shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
	for (; *shape && (*shape == '-' ? *at == '-' : isxdigit((uint8_t)*at)); shape++)
		at++;
	return *shape || *at ? tsdl_fail(parser, "'%s' is no UUID", entry->value.text) : USP_OK;
}

static enum usp_status trace_entry(struct tsdl_parser *parser, struct block *block, const struct entry *entry)
{
	struct ctf_schema *schema = parser->schema;
	if (is(entry, "major") || is(entry, "minor"))
		return usp_tsdl_unsigned(parser, entry->name, &entry->value, &(uint64_t){ 0 });
	if (is(entry, "packet.header"))
		return take_scope(parser, entry, &schema->packet_header);
	if (is(entry, "uuid"))
		return take_uuid(parser, entry, &schema->identity);
	if (is(entry, "byte_order")) {
		bool native;
		USP_TRY(usp_tsdl_byte_order(parser, &entry->value, &schema->big_endian, &native));
		block->has_byte_order = !native;
	}
	return USP_OK;
}

static enum usp_status end_trace(struct tsdl_parser *parser, struct block *block)
{
	if (block->has_trace)
		return tsdl_fail(parser, "there are two trace blocks");
	block->has_trace = true;
	return block->has_byte_order ? USP_OK : tsdl_fail(parser, "the trace block needs a byte_order of le or be");
}

static enum usp_status env_entry(struct tsdl_parser *parser, struct block *block USP_UNUSED, const struct entry *entry)
{
	const char *value = entry->value.text;
	if (entry->value.kind == TSDL_NUMBER)
		value = usp_arena_printf(&parser->schema->arena, "%s%" PRIu64, entry->value.negative ? "-" : "",
					 entry->value.magnitude);
	return usp_ctf_add_setting(parser->schema, entry->name, value) ? USP_OK : usp_fail_nomem(parser->err);
}

static enum usp_status clock_entry(struct tsdl_parser *parser, struct block *block, const struct entry *entry)
{
	struct ctf_clock *clock = &block->clock;
	const struct tsdl_value *value = &entry->value;
	if (is(entry, "name"))
		return take_text(parser, entry, &clock->name);
	if (is(entry, "absolute"))
		return usp_tsdl_boolean(parser, entry->name, value, &clock->unix_epoch);
	if (is(entry, "uuid"))
		return take_uuid(parser, entry, &clock->identity);
	if (is(entry, "freq")) {
		USP_TRY(usp_tsdl_unsigned(parser, entry->name, value, &clock->frequency));
		return clock->frequency ? USP_OK : tsdl_fail(parser, "'freq' must not be 0");
	}
	if ((is(entry, "offset") || is(entry, "offset_s")) && value->kind != TSDL_NUMBER)
		return tsdl_fail(parser, "'%s' must be a number", entry->name);
	if (is(entry, "offset"))
		block->clock_offset = *value;
	else if (is(entry, "offset_s"))
		clock->offset_seconds = value->negative ? -value->magnitude : USP_MIN(value->magnitude, INT64_MAX);
	return USP_OK;
}

static enum usp_status end_clock(struct tsdl_parser *parser, struct block *block)
{
	struct ctf_clock *clock = &block->clock;
	if (!clock->name)
		return tsdl_fail(parser, "a clock needs a name");
	clock->id = clock->name;
	clock->identity = clock->identity ?: clock->name;
	clock->frequency = clock->frequency ?: USP_NS_PER_S;
	uint64_t seconds = block->clock_offset.magnitude / clock->frequency;
	uint64_t cycles = block->clock_offset.magnitude % clock->frequency;
	bool negative = block->clock_offset.negative;
	clock->offset_cycles = negative && cycles ? clock->frequency - cycles : cycles;
	if (negative ? __builtin_sub_overflow(clock->offset_seconds, seconds + (cycles > 0), &clock->offset_seconds)
		     : __builtin_add_overflow(clock->offset_seconds, seconds, &clock->offset_seconds))
		return tsdl_fail(parser, "the offset of the clock is out of range");
	return usp_ctf_add_clock(parser->schema, clock, parser->err);
}

static enum usp_status stream_entry(struct tsdl_parser *parser, struct block *block, const struct entry *entry)
{
	struct ctf_stream_class *stream = &block->stream;
	if (is(entry, "id"))
		return take_id(parser, entry, &stream->id, &stream->has_id);
	if (is(entry, "packet.context"))
		return take_scope(parser, entry, &stream->packet_context);
	if (is(entry, "event.header"))
		return take_scope(parser, entry, &stream->event_header);
	return is(entry, "event.context") ? take_scope(parser, entry, &stream->common_context) : USP_OK;
}

static enum usp_status end_stream(struct tsdl_parser *parser, struct block *block)
{
	return usp_vec_push(&parser->schema->streams, block->stream) ? USP_OK : usp_fail_nomem(parser->err);
}

static enum usp_status event_entry(struct tsdl_parser *parser, struct block *block, const struct entry *entry)
{
	struct ctf_event_class *event = &block->event;
	if (is(entry, "name"))
		return take_text(parser, entry, &event->name);
	if (is(entry, "model.emf.uri"))
		return take_text(parser, entry, &event->description);
	if (is(entry, "id"))
		return take_id(parser, entry, &event->id, &event->has_id);
	if (is(entry, "stream_id"))
		return take_id(parser, entry, &event->stream_class, &event->has_stream_class);
	if (is(entry, "context"))
		return take_scope(parser, entry, &event->context);
	return is(entry, "fields") ? take_scope(parser, entry, &event->payload) : USP_OK;
}

static enum usp_status end_event(struct tsdl_parser *parser, struct block *block)
{
	return usp_vec_push(&parser->schema->events, block->event) ? USP_OK : usp_fail_nomem(parser->err);
}

static const struct block_kind {
	const char *keyword;
	enum usp_status (*entry)(struct tsdl_parser *parser, struct block *block, const struct entry *entry);
	enum usp_status (*end)(struct tsdl_parser *parser, struct block *block);
} block_kinds[] = {
	{ "event", event_entry, end_event }, { "stream", stream_entry, end_stream },
	{ "trace", trace_entry, end_trace }, { "clock", clock_entry, end_clock },
	{ "env", env_entry, NULL },	     { "callsite", NULL, NULL },
};

static enum usp_status parse_entry(struct tsdl_parser *parser, const struct block_kind *kind, struct block *block)
{
	struct tsdl_value name;
	if (parser->token.kind != TSDL_WORD)
		return tsdl_unexpected(parser, "an attribute or '}'");
	USP_TRY(usp_tsdl_value(parser, &name));
	struct entry entry = { .name = name.text, .value.text = "" };
	bool type = tsdl_at(parser, ":=");
	USP_TRY(usp_tsdl_expect(parser, type ? ":=" : "="));
	USP_TRY(type ? usp_tsdl_type(parser, &entry.type) : usp_tsdl_value(parser, &entry.value));
	if (kind->entry)
		USP_TRY(kind->entry(parser, block, &entry));
	return usp_tsdl_expect(parser, ";");
}

static enum usp_status parse_block(struct tsdl_parser *parser, struct block *block)
{
	const struct block_kind *kind = block_kinds;
	while (!tsdl_at(parser, kind->keyword))
		if (++kind == block_kinds + USP_COUNT(block_kinds))
			return tsdl_unexpected(parser, "a block or a declaration of a type");
	unsigned line = parser->token.line;
	*block = (struct block){ .has_trace = block->has_trace, .stream.line = line, .event.line = line };
	USP_TRY(usp_tsdl_advance(parser));
	USP_TRY(usp_tsdl_expect(parser, "{"));
	usp_tsdl_open_scope(parser);
	while (!tsdl_at(parser, "}"))
		USP_TRY(usp_tsdl_at_declaration(parser) ? usp_tsdl_declaration(parser)
							: parse_entry(parser, kind, block));
	usp_tsdl_close_scope(parser);
	if (kind->end)
		USP_TRY(kind->end(parser, block));
	USP_TRY(usp_tsdl_advance(parser));
	return usp_tsdl_expect(parser, ";");
}

static enum usp_status parse_all(struct tsdl_parser *parser)
{
	struct block block = { 0 };
	USP_TRY(usp_tsdl_advance(parser));
	while (parser->token.kind != TSDL_END)
		USP_TRY(usp_tsdl_at_declaration(parser) ? usp_tsdl_declaration(parser) : parse_block(parser, &block));
	return block.has_trace ? USP_OK : tsdl_fail(parser, "there is no trace block");
}

/* What is settled only once all blocks are known. */
static enum usp_status settle(struct ctf_schema *schema, struct usp_error *err)
{
	USP_FOR_EACH(type, &schema->types)
		if ((*type)->native)
			(*type)->base.big_endian = schema->big_endian;
	const char *tracer = usp_ctf_environment(schema, "tracer_name");
	USP_FOR_EACH(clock, &schema->clocks)
		(*clock)->unix_epoch |=
			tracer && usp_starts_with(tracer, "lttng") && strcmp((*clock)->name, "monotonic") == 0;
	if (!schema->streams.count && !usp_vec_push(&schema->streams, (struct ctf_stream_class){ .line = 1 }))
		return usp_fail_nomem(err);
	USP_FOR_EACH(event, &schema->events) {
		if (!event->has_stream_class && schema->streams.count > 1)
			return usp_fail(err, USP_E_CORRUPT, "line %u: with several streams, an event needs a stream_id",
					event->line);
		event->stream_class = event->has_stream_class ? event->stream_class : schema->streams.items[0].id;
	}
	return USP_OK;
}

enum usp_status usp_ctf_parse_tsdl(struct ctf_schema *schema, const char *text, size_t size, struct usp_error *err)
{
	struct tsdl_parser parser = { .schema = schema, .at = text, .end = text + size, .line = 1, .err = err };
	enum usp_status status = parse_all(&parser);
	if (status != USP_OK)
		usp_error_prefix(err, "line %u", parser.token.line);
	usp_interner_deinit(&parser.names);
	usp_vec_deinit(&parser.bindings);
	usp_vec_deinit(&parser.shadowed);
	usp_buffer_deinit(&parser.scratch);
	return status == USP_OK ? settle(schema, err) : status;
}
