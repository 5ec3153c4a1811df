/* Runs plans over the bits of a packet. */
#pragma once

#include "ctf/plan.h"

/** Holds the rows of arrays and options until it is reset. All zero is empty. */
struct ctf_pool {
	struct usp_value *items;
	size_t used, capacity; // `used` counts those in `overflow` too.
	size_t empty_elements;
	struct usp_arena overflow;
};

void usp_ctf_pool_grow(struct ctf_pool *pool);
void usp_ctf_pool_deinit(struct ctf_pool *pool);

static inline void ctf_pool_reset(struct ctf_pool *pool)
{
	if (USP_UNLIKELY(pool->used > pool->capacity))
		usp_ctf_pool_grow(pool);
	pool->used = pool->empty_elements = 0;
}

enum ctf_fault {
	CTF_FINE,
	CTF_OVERRUN,
	CTF_NO_OPTION,
	CTF_BYTE_ORDER,
	CTF_LONG_INTEGER,
	CTF_TOO_MANY_VALUES,
	CTF_TOO_MANY_EMPTY,
	CTF_NO_CONVERTER,
	CTF_NO_MEMORY,
};

/** Positions are in bits from the start of the packet. */
struct ctf_decoder {
	const uint8_t *data;
	uint64_t pos, limit;
	uint64_t readable; // At least `limit`: how far a load may reach.
	uint64_t *registers;
	uint64_t clock;
	uint8_t leb128_bits; // Of the last variable-length integer.
	bool big_endian;     // Of the last number, which the rest of its byte must share.
	struct ctf_pool *pool;
};

enum ctf_fault usp_ctf_decode(struct ctf_decoder *decoder, const struct ctf_op *plan, struct usp_value *row);

/** A timestamp holds the clock's low bits, those of `mask`. If they are lower than before, they have wrapped. */
static inline uint64_t ctf_advance_clock(uint64_t clock, uint64_t timestamp, uint64_t mask)
{
	return clock + ((timestamp - clock) & mask);
}

/** Sets the message, without a place. */
enum usp_status usp_ctf_fault_error(enum ctf_fault fault, struct usp_error *err);
