/* Reads untrusted bytes. After an overrun every read yields zero and `pos` stays at the fault: read a group of fields,
 * then check `failed` once, before any of them sizes an allocation, indexes an array or bounds a loop.
 * Safe in a signal handler. */
#pragma once

#include "base/util.h"

#define USP_HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

struct usp_cursor {
	const uint8_t *data;
	size_t size, pos;
	bool big_endian, failed;
};

static inline struct usp_cursor usp_cursor_over(const void *data, size_t size, bool big_endian)
{
	return (struct usp_cursor){ .data = data, .size = size, .big_endian = big_endian };
}

static inline size_t usp_cursor_left(const struct usp_cursor *cur)
{
	return cur->failed ? 0 : cur->size - cur->pos;
}

/** Steps over `count` bytes, and returns them, or NULL after an overrun. */
static inline const uint8_t *usp_cursor_bytes(struct usp_cursor *cur, uint64_t count)
{
	cur->failed |= count > cur->size - cur->pos; // pos + count could wrap.
	if (cur->failed || !cur->data)
		return NULL;
	cur->pos += count;
	return cur->data + cur->pos - count;
}

/** As usp_cursor_bytes, for `count` elements of `width` bytes. */
static inline const uint8_t *usp_cursor_array(struct usp_cursor *cur, uint64_t count, size_t width)
{
	uint64_t size;
	cur->failed |= __builtin_mul_overflow(count, width, &size);
	return usp_cursor_bytes(cur, size);
}

/** Steps over `count` bytes, and returns a cursor over just those. */
static inline struct usp_cursor usp_cursor_slice(struct usp_cursor *cur, uint64_t count)
{
	const uint8_t *data = usp_cursor_bytes(cur, count);
	return (struct usp_cursor){ data, data ? count : 0, 0, cur->big_endian, cur->failed };
}

static inline void usp_cursor_seek(struct usp_cursor *cur, uint64_t pos)
{
	cur->failed |= pos > cur->size;
	if (!cur->failed)
		cur->pos = pos;
}

static inline uint8_t usp_cursor_u8(struct usp_cursor *cur)
{
	const uint8_t *bytes = usp_cursor_bytes(cur, 1);
	return bytes ? *bytes : 0;
}

/* usp_load_uN reads bytes that are known to be there, at any alignment. usp_cursor_uN checks first. */
#define USP_DEFINE_READERS(bits)                                                                 \
	static inline uint##bits##_t usp_load_u##bits(const void *bytes, bool big_endian)        \
	{                                                                                        \
		uint##bits##_t value;                                                            \
		__builtin_memcpy(&value, bytes, sizeof(value));                                  \
		return big_endian == USP_HOST_BIG_ENDIAN ? value : __builtin_bswap##bits(value); \
	}                                                                                        \
	static inline uint##bits##_t usp_cursor_u##bits(struct usp_cursor *cur)                  \
	{                                                                                        \
		const uint8_t *bytes = usp_cursor_bytes(cur, bits / 8);                          \
		return bytes ? usp_load_u##bits(bytes, cur->big_endian) : 0;                     \
	}
USP_DEFINE_READERS(16)
USP_DEFINE_READERS(32)
USP_DEFINE_READERS(64)

/** An address-sized value: `width` is 4 or 8. */
static inline uint64_t usp_cursor_word(struct usp_cursor *cur, size_t width)
{
	return width == 8 ? usp_cursor_u64(cur) : usp_cursor_u32(cur);
}

/** LEB128. Bits past the 64th are dropped. */
static inline uint64_t usp_cursor_leb(struct usp_cursor *cur, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;
	do {
		byte = usp_cursor_u8(cur);
		if (shift < 64) {
			value |= (uint64_t)(byte & 0x7f) << shift;
			shift += 7;
		}
	} while (byte & 0x80);
	return is_signed && shift < 64 && (byte & 0x40) ? value | UINT64_MAX << shift : value;
}

static inline uint64_t usp_cursor_uleb(struct usp_cursor *cur)
{
	return usp_cursor_leb(cur, false);
}

static inline int64_t usp_cursor_sleb(struct usp_cursor *cur)
{
	return (int64_t)usp_cursor_leb(cur, true);
}

/** NUL-terminated text, in place. Yields "" if the NUL is missing. */
static inline const char *usp_cursor_string(struct usp_cursor *cur)
{
	size_t end = cur->pos;
	while (end < cur->size && cur->data[end])
		end++;
	const uint8_t *text = usp_cursor_bytes(cur, end - cur->pos + 1);
	return text ? (const char *)text : "";
}
