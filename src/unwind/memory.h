/* The memory that a walk reads: a window that plain loads reach, and a function for the rest. */
#pragma once

#include "unwind/arch/arch.h"

struct usp_memory {
	uint64_t low, high; // The window, in the walked program's addresses.
	uintptr_t shift;    // Added to such an address, gives ours.
	bool is_copy;	    // The window is a copy of a stack, which may stop short of its root.

	/** Reads outside the window, and may move it. May be NULL. */
	bool (*read)(struct usp_memory *memory, uint64_t address, void *buffer, size_t size);
	void *context;
};

/** Loads a little-endian value of 1 to 8 bytes. A stack holds sanitizers' red zones, and junk may point anywhere. */
__attribute__((no_sanitize("address", "thread"))) static inline uint64_t usp_peek(uintptr_t address, size_t size)
{
	typedef uint64_t __attribute__((aligned(1), may_alias)) any_u64;
	typedef uint32_t __attribute__((aligned(1), may_alias)) any_u32;
	if (size == 8)
		return *(const any_u64 *)address;
	if (size == 4)
		return *(const any_u32 *)address;
	uint64_t value = 0;
	while (size--)
		value = value << 8 | ((const uint8_t *)address)[size];
	return value;
}

static inline bool usp_memory_in_window(const struct usp_memory *memory, uint64_t address, size_t size)
{
	return address >= memory->low && address < memory->high && size <= memory->high - address;
}

/** Reads a value of 1 to 8 bytes. Returns why it could not, or USP_END_UNKNOWN. */
static inline enum usp_unwind_end usp_memory_read(struct usp_memory *memory, uint64_t address, size_t size,
						  uint64_t *out)
{
	if (USP_LIKELY(usp_memory_in_window(memory, address, size))) {
		*out = usp_peek(address + memory->shift, size);
		return USP_END_UNKNOWN;
	}
	*out = 0;
	if (memory->read && memory->read(memory, address, out, size))
		return USP_END_UNKNOWN;
	return memory->is_copy ? USP_END_STACK_EXHAUSTED : USP_END_BAD_READ;
}

/** Makes a copy of a stack, which starts at `sp`, the window. */
static inline void usp_memory_set_copy(struct usp_memory *memory, uint64_t sp, const void *copy, size_t size)
{
	memory->low = sp;
	memory->high = sp + USP_MIN(size, UINT64_MAX - sp);
	memory->shift = (uintptr_t)copy - sp;
	memory->is_copy = true;
}

/** Whether a slot that the tables name still holds what was saved there. Compilers leave a register described as saved
 *  after they have popped it; then the register itself has the value. */
static inline bool usp_slot_is_live(const struct usp_arch *arch, const struct usp_memory *memory, uint64_t slot,
				    uint64_t sp)
{
	return slot >= sp || (sp - slot <= arch->red_zone && !memory->is_copy);
}

/** Returns from the calling function if a step gave a reason to end the walk. */
#define USP_STEP(call)                               \
	do {                                         \
		enum usp_unwind_end ended_ = (call); \
		if (ended_ != USP_END_UNKNOWN)       \
			return ended_;               \
	} while (0)
