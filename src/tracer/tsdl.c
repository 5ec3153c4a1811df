#include "tracer/tsdl.h"

#include <inttypes.h>

#include "tracer/definitions.h"

enum {
	SERIALS_IN_A_ROW = 100 // Past these, counting up from 2 for each of many equal names would take too long.
};

static const char trace_block[] = "typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := float32_t;\n"
				  "typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := float64_t;\n"
				  "trace {\n"
				  "\tmajor = 1; minor = 8; byte_order = le;\n"
				  "\tpacket.header := struct { hex32_t magic; uint32_t stream_id; };\n"
				  "};\n";

static const char stream_layout[] = "\tpacket.context := struct {\n"
				    "\t\ttime64_t timestamp_begin; time64_t timestamp_end;\n"
				    "\t\tuint64_t content_size; uint64_t packet_size; uint64_t events_discarded;\n"
				    "\t};\n"
				    "\tevent.header := struct {\n"
				    "\t\tenum : uint8_t { compact = 0 ... 254, extended = 255 } id;\n"
				    "\t\tvariant <id> {\n"
				    "\t\t\tstruct { time32_t timestamp; } compact;\n"
				    "\t\t\tstruct { uint32_t id; time64_t timestamp; } extended;\n"
				    "\t\t} v;\n"
				    "\t};\n";

void usp_tsdl_scalar(struct usp_buffer *text, enum usp_field_kind kind, unsigned width)
{
	static const char *const stems[] = { "int", "uint", "hex", "float" };
	if (kind == USP_KIND_STRING)
		usp_buffer_text(text, "string");
	else
		usp_buffer_printf(text, "%s%u_t", stems[kind], width * 8);
}

static void declare_integers(struct usp_buffer *text)
{
	for (enum usp_field_kind kind = USP_KIND_SIGNED; kind <= USP_KIND_HEX; kind++) {
		for (unsigned width = 1; width <= 8; width *= 2) {
			usp_buffer_printf(
				text,
				"typealias integer { size = %u; align = 8; signed = %s; base = %d; } := ", width * 8,
				kind == USP_KIND_SIGNED ? "true" : "false", kind == USP_KIND_HEX ? 16 : 10);
			usp_tsdl_scalar(text, kind, width);
			usp_buffer_text(text, ";\n");
		}
	}
}

static void declare_clock(struct usp_buffer *text, const struct usp_tsdl_preamble *preamble)
{
	// Only the seconds may be negative.
	int64_t rest = (preamble->clock_offset % USP_NS_PER_S + USP_NS_PER_S) % USP_NS_PER_S;
	usp_buffer_printf(text,
			  "clock { name = %s; freq = 1000000000; offset_s = %" PRId64 "; offset = %" PRId64
			  "; absolute = %s; };\n",
			  preamble->clock, (preamble->clock_offset - rest) / USP_NS_PER_S, rest,
			  preamble->absolute ? "true" : "false");
	for (int bits = 32; bits <= 64; bits *= 2)
		usp_buffer_printf(text,
				  "typealias integer { size = %d; align = 8; map = clock.%s.value; } := time%d_t;\n",
				  bits, preamble->clock, bits);
}

void usp_tsdl_preamble(struct usp_buffer *text, const struct usp_tsdl_preamble *preamble)
{
	usp_buffer_text(text, "/* CTF 1.8 */\n");
	declare_integers(text);
	usp_buffer_text(text, trace_block);
	declare_clock(text, preamble);
	usp_buffer_printf(text, "stream {\n\tid = %d;\n%s", USP_STREAM_EVENTS, stream_layout);
	if (preamble->event_context)
		usp_buffer_printf(text, "\tevent.context := struct { %s };\n", preamble->event_context);
	usp_buffer_printf(text, "};\nstream {\n\tid = %d;\n%s};\n%s", USP_STREAM_DEFINITIONS, stream_layout,
			  usp_definitions_tsdl);
	usp_buffer_printf(text, "env {\n\ttracer_name = \"" USP_TRACER_NAME "\";\n\ttracer_major = 1;\n%s",
			  preamble->environment);
}

static void put_quoted(struct usp_buffer *text, const char *string)
{
	usp_buffer_char(text, '"');
	for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
		if (*c == '"' || *c == '\\')
			usp_buffer_printf(text, "\\%c", *c);
		else if (*c == '\n')
			usp_buffer_text(text, "\\n");
		else if (*c < ' ')
			usp_buffer_printf(text, "\\%03o", *c);
		else
			usp_buffer_char(text, (char)*c);
	}
	usp_buffer_char(text, '"');
}

void usp_tsdl_setting(struct usp_buffer *text, const char *key, const char *value)
{
	usp_buffer_printf(text, "\t%s = ", key);
	put_quoted(text, value);
	usp_buffer_text(text, ";\n");
}

void usp_tsdl_entry(struct usp_buffer *body, const struct usp_entry_decl *entry, bool is_signed, unsigned width)
{
	// With the sign bit flipped, signed values compare as unsigned ones.
	uint64_t flip = (uint64_t)is_signed << 63, largest = UINT64_MAX >> (64 - 8 * width + is_signed);
	uint64_t low = USP_MAX(entry->low ^ flip, is_signed ? ~largest ^ flip : 0);
	uint64_t high = USP_MIN(entry->high ^ flip, largest ^ flip);
	if (low > high)
		return;
	put_quoted(body, entry->label);
	usp_buffer_printf(body, is_signed ? " = %" PRId64 : " = %" PRIu64, low ^ flip);
	if (high != low)
		usp_buffer_printf(body, is_signed ? " ... %" PRId64 : " ... %" PRIu64, high ^ flip);
	usp_buffer_text(body, ", ");
}

static bool is_keyword(const char *word)
{
	static const char *const keywords[] = {
		"_Bool",  "_Complex", "_Imaginary", "align",   "callsite", "char",    "clock",
		"const",  "double",   "enum",	    "env",     "event",	   "float",   "floating_point",
		"int",	  "integer",  "long",	    "short",   "signed",   "stream",  "string",
		"struct", "trace",    "typealias",  "typedef", "unsigned", "variant", "void",
	};
	for (size_t i = 0; i < USP_COUNT(keywords); i++)
		if (strcmp(word, keywords[i]) == 0)
			return true;
	return false;
}

const char *usp_tsdl_identifier(struct usp_interner *used, const char *prefix, const char *name, const char *suffix)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer word = { 0 };
	bool starts_well = *prefix || (*name && (*name < '0' || *name > '9'));
	usp_buffer_text(&word, starts_well ? prefix : "_");
	for (; *name; name++)
		usp_buffer_char(&word, strchr(allowed, *name) ? *name : '_');
	usp_buffer_text(&word, suffix);
	if (is_keyword(usp_buffer_string(&word)))
		usp_buffer_char(&word, '_');
	size_t stem = word.count;
	for (size_t serial = 2; !word.failed && usp_interner_find(used, word.items, word.count) != USP_NO_ID;
	     serial++) {
		if (serial > SERIALS_IN_A_ROW)
			serial = USP_MAX(serial, used->keys.count + 1);
		word.count = stem;
		usp_buffer_printf(&word, "_%zu", serial);
	}
	return word.failed ? NULL : usp_intern_string(used, usp_buffer_string(&word));
}

const char *usp_tsdl_declare(struct usp_tsdl_types *types, const char *keyword, const char *name, const char *body,
			     struct usp_buffer *text)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer key = { 0 };
	usp_buffer_printf(&key, "%s %s\n%s", keyword, body, name);
	uint32_t id = key.failed ? USP_NO_ID : usp_intern(&types->definitions, key.items, key.count);
	if (id == USP_NO_ID || !usp_vec_extend_to(&types->by_definition, (size_t)id + 1))
		return NULL;
	const char **identifier = &types->by_definition.items[id];
	if (!*identifier && (*identifier = usp_tsdl_identifier(&types->names, "", name, "")))
		usp_buffer_printf(text, "%s %s %s;\n", keyword, *identifier, body);
	return *identifier;
}

void usp_tsdl_types_deinit(struct usp_tsdl_types *types)
{
	usp_interner_deinit(&types->definitions);
	usp_interner_deinit(&types->names);
	usp_vec_deinit(&types->by_definition);
}

void usp_tsdl_event_tail(struct usp_buffer *text, const char *name, const char *description, const char *members)
{
	usp_buffer_printf(text, "stream_id = %d; name = ", USP_STREAM_EVENTS);
	put_quoted(text, name);
	if (description && *description) {
		// The one attribute for free text that every reader of CTF 1.8 knows.
		usp_buffer_text(text, "; model.emf.uri = ");
		put_quoted(text, description);
	}
	usp_buffer_printf(text, "; fields := struct { %s}; };\n", members);
}
