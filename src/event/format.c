#include "event/format.h"

#include "base/text.h"

#define TENS(d) d "0" d "1" d "2" d "3" d "4" d "5" d "6" d "7" d "8" d "9"
static const char digit_pairs[] =
	TENS("0") TENS("1") TENS("2") TENS("3") TENS("4") TENS("5") TENS("6") TENS("7") TENS("8") TENS("9");

static inline void put_pair(char *out, uint32_t value)
{
	memcpy(out, digit_pairs + (size_t)2 * value, 2);
}

static unsigned significant_bits(uint64_t value)
{
	return 64 - __builtin_clzll(value | 1);
}

char *usp_format_decimal(char *out, uint64_t value)
{
	unsigned length = 1;
	for (uint64_t power = 10; length < 20 && value >= power; power *= 10)
		length++;
	char *digit = out + length;
	for (; value >= 100; value /= 100)
		put_pair(digit -= 2, value % 100);
	if (value >= 10)
		put_pair(out, value);
	else
		*out = '0' + value;
	return out + length;
}

char *usp_format_nine_digits(char *out, uint32_t value)
{
	uint32_t high = value / 10000 % 10000, low = value % 10000;
	out[0] = '0' + value / 100000000;
	put_pair(out + 1, high / 100);
	put_pair(out + 3, high % 100);
	put_pair(out + 5, low / 100);
	put_pair(out + 7, low % 100);
	return out + 9;
}

char *usp_format_integer(char *out, const struct usp_type *type, uint64_t value)
{
	if (!type->base || type->base == 10) {
		bool negative = type->is_signed && (int64_t)value < 0;
		*out = '-';
		return usp_format_decimal(out + negative, negative ? -value : value);
	}
	// A negative number shows as the two's complement over all digits that its size needs.
	unsigned step = __builtin_ctz(type->base), size = type->bits ?: 64;
	unsigned width = (size + step - 1) / step * step;
	value &= width < 64 ? (UINT64_C(1) << width) - 1 : UINT64_MAX;
	unsigned digits = type->base == 2 ? size : (significant_bits(value) + step - 1) / step;
	*out++ = '0';
	if (type->base != 8)
		*out++ = type->base == 2 ? 'b' : 'x';
	while (digits--)
		*out++ = "0123456789ABCDEF"[value >> digits * step & (type->base - 1)];
	return out;
}

/* For each ASCII character: 0 if it stands for itself, else the letter of its escape. */
static const char escapes[128] = {
	[0 ... 6] = 'x', ['\a'] = 'a', ['\b'] = 'b',	  ['\t'] = 't', ['\n'] = 'n',	   ['\v'] = 'v',
	['\f'] = 'f',	 ['\r'] = 'r', [14 ... 26] = 'x', [27] = 'e',	[28 ... 31] = 'x', ['"'] = '"',
	['\''] = '\'',	 ['?'] = '?',  ['\\'] = '\\',	  [127] = 'x',
};

static char *put_hex_byte(char *out, uint8_t byte)
{
	*out++ = "0123456789abcdef"[byte >> 4];
	*out++ = "0123456789abcdef"[byte & 15];
	return out;
}

void usp_format_string(struct usp_buffer *out, const char *text, size_t size)
{
	char *start = usp_buffer_reserve(out, 4 * size + 2), *end = start;
	if (!start)
		return;
	*end++ = '"';
	for (size_t pos = 0; pos < size;) {
		uint8_t byte = text[pos];
		size_t length;
		if (USP_LIKELY(byte < 128 && !escapes[byte])) {
			*end++ = text[pos++];
		} else if (byte >= 128 && (length = usp_printable_length(text + pos, size - pos))) {
			end = mempcpy(end, text + pos, length);
			pos += length;
		} else {
			*end++ = '\\';
			*end++ = byte < 128 ? escapes[byte] : 'x';
			end = end[-1] == 'x' ? put_hex_byte(end, byte) : end;
			pos++;
		}
	}
	*end++ = '"';
	out->count += end - start;
}

static inline void format_integer(struct usp_buffer *out, const struct usp_type *type, uint64_t value)
{
	char *room = usp_buffer_reserve(out, USP_LONGEST_NUMBER);
	if (room)
		out->count += usp_format_integer(room, type, value) - room;
}

static bool format_labels(struct usp_buffer *out, const struct usp_type *type, uint64_t value)
{
	size_t position = 0, count = 0;
	for (const char *label; (label = usp_enum_next_label(type, value, &position)); count++) {
		if (count)
			usp_buffer_text(out, ", ");
		usp_format_string(out, label, strlen(label));
	}
	return count;
}

static void format_enum(struct usp_buffer *out, const struct usp_type *type, uint64_t value)
{
	if (type->flags) {
		format_integer(out, type, value);
		size_t position = 0;
		if (usp_enum_next_label(type, value, &position)) {
			usp_buffer_text(out, " { ");
			format_labels(out, type, value);
			usp_buffer_text(out, " }");
		}
		return;
	}
	usp_buffer_text(out, "( ");
	if (!format_labels(out, type, value))
		usp_buffer_text(out, "<unknown>");
	usp_buffer_text(out, " : container = ");
	format_integer(out, type, value);
	usp_buffer_text(out, " )");
}

static void format_blob(struct usp_buffer *out, const struct usp_value *value)
{
	usp_buffer_text(out, "{ ");
	for (uint64_t i = 0; i < value->count; i++) {
		char text[3] = { [2] = ' ' };
		put_hex_byte(text, value->bytes[i]);
		usp_buffer_append(out, text, sizeof(text));
	}
	usp_buffer_char(out, '}');
}

static void format_list(struct usp_buffer *out, const struct usp_datum *list)
{
	uint64_t count = usp_datum_value(list)->count;
	usp_buffer_char(out, '[');
	for (uint64_t i = 0; i < count && !out->failed; i++) {
		char label[USP_LONGEST_NUMBER] = ", [";
		char *end = mempcpy(usp_format_decimal(label + 3, i), "] = ", 4);
		usp_buffer_append(out, label + !i, end - label - !i);
		struct usp_datum element = usp_datum_element(list, i);
		usp_format_datum(out, &element);
	}
	usp_buffer_text(out, " ]");
}

static void format_struct(struct usp_buffer *out, const struct usp_datum *structure)
{
	const char *separator = " ";
	usp_buffer_char(out, '{');
	for (uint32_t i = 0; i < structure->field->child_count; i++) {
		struct usp_datum member = usp_datum_member(structure, i);
		if (member.field->hidden)
			continue;
		usp_buffer_text(out, separator);
		usp_text_printable(out, member.field->name);
		usp_buffer_text(out, " = ");
		usp_format_datum(out, &member);
		separator = ", ";
	}
	usp_buffer_text(out, " }");
}

static void format_choice(struct usp_buffer *out, const struct usp_datum *datum)
{
	bool variant = datum->field->type->class == USP_TYPE_VARIANT;
	if (!variant && !usp_datum_value(datum)->count) {
		usp_buffer_text(out, "<none>");
		return;
	}
	struct usp_datum held = variant ? usp_datum_option(datum) : usp_datum_element(datum, 0);
	usp_buffer_text(out, "{ ");
	usp_format_datum(out, &held);
	usp_buffer_text(out, " }");
}

void usp_format_datum(struct usp_buffer *out, const struct usp_datum *datum)
{
	const struct usp_type *type = datum->field->type;
	const struct usp_value *value = usp_datum_value(datum);
	switch (type->class) {
	case USP_TYPE_SIGNED:
	case USP_TYPE_UNSIGNED:
		format_integer(out, type, value->integer);
		break;
	case USP_TYPE_FLOAT:
		usp_buffer_printf(out, "%g", value->real);
		break;
	case USP_TYPE_STRING:
		usp_format_string(out, value->bytes, usp_string_length(value));
		break;
	case USP_TYPE_ENUM:
		format_enum(out, type, value->integer);
		break;
	case USP_TYPE_ARRAY:
	case USP_TYPE_SEQUENCE:
		format_list(out, datum);
		break;
	case USP_TYPE_STRUCT:
		format_struct(out, datum);
		break;
	case USP_TYPE_VARIANT:
	case USP_TYPE_OPTIONAL:
		format_choice(out, datum);
		break;
	case USP_TYPE_BOOL:
		usp_buffer_text(out, value->integer ? "true" : "false");
		break;
	case USP_TYPE_BLOB:
		format_blob(out, value);
		break;
	}
}
