/* Register sets, from the forms in which the kernel hands them out. Safe in a signal handler. */
#pragma once

#include "unwind/arch/arch.h"

/** False also for USP_NO_REGISTER. */
static inline bool usp_registers_has(const struct usp_registers *registers, uint64_t number)
{
	return number < USP_REGISTER_COUNT && (registers->known & USP_BIT(number));
}

/** The value, or 0 if it is not known. */
static inline uint64_t usp_registers_get(const struct usp_registers *registers, uint64_t number)
{
	return usp_registers_has(registers, number) ? registers->values[number] : 0;
}

/** Ignores USP_NO_REGISTER. */
static inline void usp_registers_put(struct usp_registers *registers, unsigned number, uint64_t value)
{
	if (number < USP_REGISTER_COUNT) {
		registers->values[number] = value;
		registers->known |= USP_BIT(number);
	}
}

/** `words` holds layout->count registers of the architecture's width, at any alignment. */
void usp_registers_from_layout(const struct usp_arch *arch, const struct usp_layout *layout, const void *words,
			       struct usp_registers *out);

/** The user registers of a perf sample. `arch` is the recording's, which is the kernel's: `abi` tells a 32-bit task.
 *  `values` has a number for each bit of `mask`, in the host's byte order. False if they hold no pc or no sp. */
bool usp_registers_from_perf(const struct usp_arch *arch, uint64_t abi, uint64_t mask, const uint64_t *values,
			     struct usp_registers *out);
