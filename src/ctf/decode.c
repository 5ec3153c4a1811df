#include "ctf/decode.h"

#include <iconv.h>

#include "base/cursor.h"

enum {
	MOST_VALUES = 1 << 21,
	MOST_EMPTY_ELEMENTS = 1 << 16,
};

enum usp_status usp_ctf_fault_error(enum ctf_fault fault, struct usp_error *err)
{
	static const struct {
		enum usp_status status;
		const char *text;
	} faults[] = {
		[CTF_OVERRUN] = { USP_E_CORRUPT, "a field runs past the content of its packet" },
		[CTF_NO_OPTION] = { USP_E_CORRUPT, "a variant has no option for the value of its selector" },
		[CTF_BYTE_ORDER] = { USP_E_CORRUPT, "the byte order changes within a byte" },
		[CTF_LONG_INTEGER] = { USP_E_UNSUPPORTED, "a variable-length integer does not fit in 64 bits" },
		[CTF_TOO_MANY_VALUES] = { USP_E_LIMIT, "an event has more than the limit of 2097152 nested values" },
		[CTF_TOO_MANY_EMPTY] = { USP_E_LIMIT, "an event has more than the limit of 65536 empty elements" },
		[CTF_NO_CONVERTER] = { USP_E_UNSUPPORTED, "iconv cannot convert the encoding of a string" },
		[CTF_NO_MEMORY] = { USP_E_NOMEM, "out of memory" },
	};
	return usp_fail(err, usp_never_ok(faults[fault].status), "%s", faults[fault].text);
}

void usp_ctf_pool_deinit(struct ctf_pool *pool)
{
	free(pool->items);
	usp_arena_deinit(&pool->overflow);
	*pool = (struct ctf_pool){ 0 };
}

/* If this fails the overflow goes on serving. */
void usp_ctf_pool_grow(struct ctf_pool *pool)
{
	size_t capacity = USP_MIN(2 * pool->used, MOST_VALUES);
	usp_ctf_pool_deinit(pool);
	pool->items = malloc(capacity * sizeof(*pool->items));
	pool->capacity = pool->items ? capacity : 0;
}

static inline enum ctf_fault take_values(struct ctf_pool *pool, uint64_t count, struct usp_value **out)
{
	count = USP_MAX(count, 1); // So that even an empty row has an address.
	if (count > MOST_VALUES - pool->used)
		return CTF_TOO_MANY_VALUES;
	pool->used += count;
	if (USP_LIKELY(pool->used <= pool->capacity))
		*out = pool->items + pool->used - count;
	else if (!(*out = usp_arena_alloc(&pool->overflow, count, sizeof(**out))))
		return CTF_NO_MEMORY;
	return CTF_FINE;
}

/* Touches only the bytes that hold the bits. */
static uint64_t read_bits(const uint8_t *data, uint64_t pos, unsigned bits, bool big_endian)
{
	uint64_t value = 0;
	for (unsigned done = 0, part; done < bits; done += part, pos += part) {
		unsigned skip = pos % 8;
		part = USP_MIN(8 - skip, bits - done);
		uint64_t piece = data[pos / 8] >> (big_endian ? 8 - skip - part : skip) & ((1U << part) - 1);
		value = big_endian ? value << part | piece : value | piece << done;
	}
	return value;
}

static enum ctf_fault read_run(struct ctf_decoder *decoder, const struct ctf_op *op, struct usp_value *row)
{
	uint64_t pos = decoder->pos;
	if (op->bits > decoder->limit - pos)
		return CTF_OVERRUN;
	if (op->big_endian != decoder->big_endian && op->count) {
		if (pos % 8)
			return CTF_BYTE_ORDER;
		decoder->big_endian = op->big_endian;
	}
	for (const struct ctf_load *load = op->loads; load < op->loads + op->count; load++) {
		uint64_t at = pos + load->offset, bits;
		if (at % 8 + load->bits > 64 || at + 64 > decoder->readable)
			bits = read_bits(decoder->data, at, load->bits, op->big_endian);
		else
			bits = usp_load_u64(decoder->data + at / 8, op->big_endian) >>
			       (op->big_endian ? 64 - at % 8 - load->bits : at % 8);
		decoder->registers[load->save] = row[load->slot].integer = ctf_trim(load, bits);
	}
	decoder->pos = pos + op->bits;
	return CTF_FINE;
}

static enum ctf_fault read_leb128(struct ctf_decoder *decoder, bool is_signed, struct usp_value *value)
{
	struct usp_cursor cur =
		usp_cursor_over(decoder->data + decoder->pos / 8, (decoder->limit - decoder->pos) / 8, false);
	value->integer = usp_cursor_leb(&cur, is_signed);
	if (cur.failed)
		return CTF_OVERRUN;
	// A tenth byte holds bit 63, and then only what extends it.
	uint8_t last = cur.data[cur.pos - 1];
	if (cur.pos > 10 || (cur.pos == 10 && last != 0 && last != (is_signed ? 0x7f : 1)))
		return CTF_LONG_INTEGER;
	decoder->pos += cur.pos * 8;
	decoder->leb128_bits = USP_MIN(cur.pos * 7, 64);
	return CTF_FINE;
}

static enum ctf_fault read_wide_string(struct ctf_decoder *decoder, unsigned unit, struct usp_value *value)
{
	*value = (struct usp_value){ .bytes = (const char *)decoder->data + decoder->pos / 8 };
	for (;; value->count += unit) {
		if (decoder->limit - decoder->pos < (uint64_t)unit * 8)
			return CTF_OVERRUN;
		decoder->pos += (uint64_t)unit * 8;
		if (memcmp(value->bytes + value->count, "\0\0\0", unit) == 0)
			return CTF_FINE;
	}
}

/* What is not valid in its encoding becomes U+FFFD. */
static enum ctf_fault convert_text(struct ctf_pool *pool, const struct ctf_type *type, struct usp_value *value)
{
	size_t left = value->count - value->count % type->unit, room = left / 2 * 3;
	struct usp_value *space;
	enum ctf_fault fault = take_values(pool, room / sizeof(*space) + 1, &space);
	if (fault)
		return fault;
	iconv_t converter = iconv_open("utf-8", type->encoding);
	if (converter == (iconv_t)-1)
		return CTF_NO_CONVERTER;
	char *in = (char *)value->bytes, *out = (char *)space;
	while (iconv(converter, &in, &left, &out, &room) == (size_t)-1 && left >= type->unit && room >= 3) {
		out = mempcpy(out, "\xef\xbf\xbd", 3);
		room -= 3;
		in += type->unit;
		left -= type->unit;
	}
	iconv_close(converter);
	*value = (struct usp_value){ .bytes = (char *)space, .count = out - (char *)space };
	return CTF_FINE;
}

static enum ctf_fault read_text(struct ctf_decoder *decoder, const struct ctf_type *type, struct usp_value *value)
{
	enum ctf_fault fault = type->extent == CTF_TERMINATED ? read_wide_string(decoder, type->unit, value) : CTF_FINE;
	return fault ?: convert_text(decoder->pool, type, value);
}

static void convert_number(const struct ctf_type *type, struct usp_value *value)
{
	uint64_t bits = type->reversed ? 0 : value->integer;
	for (unsigned i = 0; type->reversed && i < type->base.bits; i++)
		bits = bits << 1 | (value->integer >> i & 1);
	*value = usp_value_from_bits(&type->base, bits);
}

static inline uint64_t length_of(const struct ctf_decoder *decoder, const struct ctf_op *op)
{
	return op->reg == CTF_NO_REGISTER ? op->count : decoder->registers[op->reg];
}

static enum ctf_fault read_list(struct ctf_decoder *decoder, const struct ctf_op *op, struct usp_value *value)
{
	uint64_t count = length_of(decoder, op), width = op->field->children->width;
	if (count > decoder->limit - decoder->pos + MOST_EMPTY_ELEMENTS)
		return ctf_type_of(op->field->children->type)->base.bits ? CTF_OVERRUN : CTF_TOO_MANY_EMPTY;
	struct usp_value *rows = NULL;
	enum ctf_fault fault = take_values(decoder->pool, USP_MIN(count, UINT32_MAX) * width, &rows);
	*value = (struct usp_value){ .items = rows, .count = count };
	for (uint64_t i = 0; i < count && !fault; i++) {
		uint64_t start = decoder->pos;
		fault = usp_ctf_decode(decoder, op->body, rows + i * width);
		if (!fault && decoder->pos == start && ++decoder->pool->empty_elements > MOST_EMPTY_ELEMENTS)
			fault = CTF_TOO_MANY_EMPTY;
	}
	return fault;
}

static inline enum ctf_fault read_choice(struct ctf_decoder *decoder, const struct ctf_op *op, struct usp_value *value)
{
	uint64_t selector = decoder->registers[op->reg];
	bool variant = op->field->type->class == USP_TYPE_VARIANT;
	const struct ctf_choice *choice = op->choices, *end = choice + op->count;
	while (op->sorted && end - choice > 1) {
		const struct ctf_choice *middle = choice + (end - choice) / 2;
		if (middle->low <= selector)
			choice = middle;
		else
			end = middle;
	}
	for (; choice < end; choice++) {
		if (selector - choice->low > choice->span)
			continue;
		struct usp_value *row = NULL;
		enum ctf_fault fault = take_values(decoder->pool, choice->width, &row);
		*value = (struct usp_value){ .items = row, .count = variant ? choice->option : 1 };
		return fault ?: usp_ctf_decode(decoder, choice->body, row);
	}
	*value = (struct usp_value){ 0 };
	return variant ? CTF_NO_OPTION : CTF_FINE;
}

static __attribute__((noinline)) enum ctf_fault run_other(struct ctf_decoder *decoder, const struct ctf_op *op,
							  struct usp_value *row)
{
	if (op->code == CTF_OP_RUN || op->code == CTF_OP_PLAIN_RUN)
		return read_run(decoder, op, row);
	struct usp_value *value = &row[op->slot];
	switch (op->code) {
	case CTF_OP_LEB128:
		return read_leb128(decoder, op->field->type->is_signed, value);
	case CTF_OP_LIST:
		return read_list(decoder, op, value);
	case CTF_OP_CHOICE:
		return read_choice(decoder, op, value);
	case CTF_OP_TEXT:
		return read_text(decoder, ctf_type_of(op->field->type), value);
	case CTF_OP_CONVERT:
		convert_number(ctf_type_of(op->field->type), value);
		return CTF_FINE;
	case CTF_OP_SAVE:
		decoder->registers[op->reg] = value->integer;
		return CTF_FINE;
	default:
		decoder->clock = ctf_advance_clock(decoder->clock, value->integer,
						   UINT64_MAX >> (64 - (op->bits ?: decoder->leb128_bits)));
		return CTF_FINE;
	}
}

/* Nearly all data takes the three operations that are spelled out here, with the position kept in a register. */
enum ctf_fault usp_ctf_decode(struct ctf_decoder *decoder, const struct ctf_op *plan, struct usp_value *row)
{
	const char *data = (const char *)decoder->data;
	uint64_t *registers = decoder->registers;
	uint64_t pos = decoder->pos, limit = decoder->limit;
	for (const struct ctf_op *op = plan; op->code != CTF_OP_END; op++) {
		pos = (pos + op->align_mask) & ~op->align_mask;
		if (op->code == CTF_OP_PLAIN_RUN && pos + op->bits + 64 <= limit && pos % 8 == 0) {
			const char *start = data + pos / 8;
			for (const struct ctf_load *load = op->loads, *end = load + op->count; load < end; load++)
				registers[load->save] = row[load->slot].integer =
					ctf_trim(load, usp_load_u64(start + load->offset / 8, false));
			pos += op->bits;
			decoder->big_endian = false;
			continue;
		}
		if (USP_UNLIKELY(pos > limit))
			return CTF_OVERRUN;
		if (op->code == CTF_OP_BYTES) {
			uint64_t count = length_of(decoder, op), bits;
			if (__builtin_mul_overflow(count, op->bits, &bits) || bits > limit - pos)
				return CTF_OVERRUN;
			row[op->slot] = (struct usp_value){ .bytes = data + pos / 8, .count = count };
			pos += bits;
		} else if (op->code == CTF_OP_STRING) {
			const char *text = data + pos / 8, *end = memchr(text, 0, (limit - pos) / 8);
			if (!end)
				return CTF_OVERRUN;
			row[op->slot] = (struct usp_value){ .bytes = text, .count = end - text };
			pos = (uint64_t)(end + 1 - data) * 8;
		} else {
			decoder->pos = pos;
			enum ctf_fault fault = run_other(decoder, op, row);
			if (fault)
				return fault;
			pos = decoder->pos;
		}
	}
	decoder->pos = pos;
	return CTF_FINE;
}
