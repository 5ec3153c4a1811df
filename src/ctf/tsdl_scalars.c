/* The bodies of TSDL's integers, floats, strings and enumerations. */
#include "ctf/tsdl.h"

struct attributes {
	struct ctf_type *type;
	uint64_t size, exponent, mantissa;
};

static enum usp_status set_base(struct tsdl_parser *parser, struct ctf_type *type, const struct tsdl_value *value)
{
	static const struct {
		uint8_t base;
		const char *words;
	} bases[] = {
		{ 2, " binary bin b " },
		{ 8, " octal oct o " },
		{ 10, " decimal dec d i u " },
		{ 16, " hexadecimal hex x p " },
	};
	for (size_t i = 0; i < USP_COUNT(bases); i++) {
		if ((value->magnitude == bases[i].base && !value->negative) ||
		    usp_tsdl_is_one_of(value, bases[i].words)) {
			type->base.base = bases[i].base;
			return USP_OK;
		}
	}
	return tsdl_fail(parser, "'base' must be 2, 8, 10 or 16");
}

static enum usp_status set_clock(struct tsdl_parser *parser, struct ctf_type *type, const char *text)
{
	size_t prefix = strlen("clock."), suffix = strlen(".value");
	if (!usp_starts_with(text, "clock.") || !usp_ends_with(text + prefix, ".value"))
		return tsdl_fail(parser, "'map' must be clock.NAME.value");
	type->clock = usp_arena_copy(&parser->schema->arena, text + prefix, strlen(text) - prefix - suffix);
	return type->clock ? USP_OK : usp_fail_nomem(parser->err);
}

/* Attributes that we do not know are allowed. */
static enum usp_status set_attribute(struct tsdl_parser *parser, struct attributes *found, const char *name,
				     const struct tsdl_value *value)
{
	struct ctf_type *type = found->type;
	if (strcmp(name, "size") == 0)
		return usp_tsdl_unsigned(parser, name, value, &found->size);
	if (strcmp(name, "exp_dig") == 0)
		return usp_tsdl_unsigned(parser, name, value, &found->exponent);
	if (strcmp(name, "mant_dig") == 0)
		return usp_tsdl_unsigned(parser, name, value, &found->mantissa);
	if (strcmp(name, "signed") == 0)
		return usp_tsdl_boolean(parser, name, value, &type->base.is_signed);
	if (strcmp(name, "byte_order") == 0)
		return usp_tsdl_byte_order(parser, value, &type->base.big_endian, &type->native);
	if (strcmp(name, "base") == 0)
		return set_base(parser, type, value);
	if (strcmp(name, "map") == 0)
		return set_clock(parser, type, value->text);
	if (strcmp(name, "align") == 0) {
		USP_TRY(usp_tsdl_unsigned(parser, name, value, &type->align));
		return type->align ? USP_OK : tsdl_fail(parser, "'align' must not be 0");
	}
	if (strcmp(name, "encoding") == 0) {
		type->character = usp_tsdl_is_one_of(value, " utf8 utf-8 ascii ");
		if (!type->character && !usp_tsdl_is_one_of(value, " none "))
			return tsdl_fail(parser, "'encoding' must be none, UTF8 or ASCII");
	}
	return USP_OK;
}

static enum usp_status parse_attributes(struct tsdl_parser *parser, struct attributes *found)
{
	found->type->native = true;
	USP_TRY(usp_tsdl_expect(parser, "{"));
	while (!tsdl_at(parser, "}")) {
		struct tsdl_value name, value;
		if (parser->token.kind != TSDL_WORD)
			return tsdl_unexpected(parser, "an attribute");
		USP_TRY(usp_tsdl_value(parser, &name));
		USP_TRY(usp_tsdl_expect(parser, "="));
		USP_TRY(usp_tsdl_value(parser, &value));
		USP_TRY(set_attribute(parser, found, name.text, &value));
		USP_TRY(usp_tsdl_expect(parser, ";"));
	}
	return USP_OK;
}

/* A number of a size that has no C type stays in view as bytes, where it is made of them. */
static enum usp_status set_size(struct tsdl_parser *parser, struct ctf_type *type, uint64_t bits, bool supported)
{
	type->base.bits = bits;
	if (!type->align)
		type->align = bits % 8 ? 1 : 8;
	if (!supported && (bits % 8 || type->align % 8 || !bits))
		return usp_fail(parser->err, USP_E_UNSUPPORTED, "a number of %llu bits is not supported here",
				(unsigned long long)bits);
	type->base.class = supported ? type->base.class : USP_TYPE_BLOB;
	return usp_tsdl_advance(parser);
}

enum usp_status usp_tsdl_integer(struct tsdl_parser *parser, struct ctf_type *type)
{
	struct attributes found = { .type = type };
	USP_TRY(parse_attributes(parser, &found));
	if (!found.size)
		return tsdl_fail(parser, "an integer needs a size above 0");
	type->base.class = type->base.is_signed ? USP_TYPE_SIGNED : USP_TYPE_UNSIGNED;
	return set_size(parser, type, found.size, found.size <= 64);
}

enum usp_status usp_tsdl_float(struct tsdl_parser *parser, struct ctf_type *type)
{
	struct attributes found = { .type = type };
	USP_TRY(parse_attributes(parser, &found));
	if (!found.exponent || !found.mantissa)
		return tsdl_fail(parser, "a floating_point needs exp_dig and mant_dig");
	type->base.class = USP_TYPE_FLOAT;
	type->base.is_signed = false;
	return set_size(parser, type, found.exponent + found.mantissa,
			(found.exponent == 5 && found.mantissa == 11) ||
				(found.exponent == 8 && found.mantissa == 24) ||
				(found.exponent == 11 && found.mantissa == 53));
}

enum usp_status usp_tsdl_string(struct tsdl_parser *parser, struct ctf_type *type)
{
	*type = (struct ctf_type){
		.base.class = USP_TYPE_STRING, .extent = CTF_TERMINATED, .align = 8, .unit = 1, .line = type->line
	};
	if (!tsdl_at(parser, "{"))
		return USP_OK;
	USP_TRY(parse_attributes(parser, &(struct attributes){ .type = &(struct ctf_type){ .align = 8 } }));
	return usp_tsdl_advance(parser);
}

static enum usp_status parse_bound(struct tsdl_parser *parser, const struct usp_type *type, uint64_t *out)
{
	struct tsdl_value value;
	USP_TRY(usp_tsdl_advance(parser));
	USP_TRY(usp_tsdl_value(parser, &value));
	if (value.kind != TSDL_NUMBER)
		return tsdl_fail(parser, "the value of an enumeration's entry must be a number");
	if (value.negative ? !type->is_signed : type->is_signed && value.magnitude > INT64_MAX)
		return tsdl_fail(parser, "the value of an entry does not suit the enumeration's container");
	*out = value.negative ? -value.magnitude : value.magnitude;
	return USP_OK;
}

/* The entry comes with its implicit value. */
static enum usp_status parse_enumerator(struct tsdl_parser *parser, const struct usp_type *type,
					struct usp_enum_entry *entry)
{
	struct tsdl_value label;
	if (parser->token.kind != TSDL_WORD && parser->token.kind != TSDL_STRING)
		return tsdl_unexpected(parser, "a label");
	USP_TRY(usp_tsdl_value(parser, &label));
	entry->label = label.text;
	if (tsdl_at(parser, "="))
		USP_TRY(parse_bound(parser, type, &entry->low));
	entry->high = entry->low;
	if (tsdl_at(parser, "..."))
		USP_TRY(parse_bound(parser, type, &entry->high));
	if (usp_ordered(entry->low, type->is_signed) > usp_ordered(entry->high, type->is_signed))
		return tsdl_fail(parser, "the range of '%s' ends before it begins", entry->label);
	return tsdl_at(parser, "}") ? USP_OK : usp_tsdl_expect(parser, ",");
}

enum usp_status usp_tsdl_enumerators(struct tsdl_parser *parser, struct ctf_type *type)
{
	USP_AUTO_VEC USP_VEC(struct usp_enum_entry) entries = { 0 };
	USP_TRY(usp_tsdl_expect(parser, "{"));
	do {
		struct usp_enum_entry entry = { .low = entries.count ? entries.items[entries.count - 1].high + 1 : 0 };
		USP_TRY(parse_enumerator(parser, &type->base, &entry));
		if (!usp_vec_push(&entries, entry))
			return usp_fail_nomem(parser->err);
	} while (!tsdl_at(parser, "}"));
	type->base.length = entries.count;
	type->base.entries =
		usp_arena_copy(&parser->schema->arena, entries.items, entries.count * sizeof(*entries.items));
	return type->base.entries ? usp_tsdl_advance(parser) : usp_fail_nomem(parser->err);
}
