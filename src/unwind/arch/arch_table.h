/* Shorthand for the files that each hold one architecture's table. */
#pragma once

#include <elf.h>

#include "unwind/arch/arch.h"

#define SKIP USP_NO_REGISTER
#define BITS(first, last) (USP_BIT((last) + 1) - USP_BIT(first))

// clang-format off
#define LAYOUT(numbers) { numbers, USP_COUNT(numbers) }

/* Rules. */
#define SIGNAL_AT(offset) { .kind = USP_RULE_SIGNAL, .units = (offset) / USP_RULE_UNIT }
#define PUSHED(words, size) { .kind = USP_RULE_SP, .units = ((words) + 1) * (size) / USP_RULE_UNIT, .ra_offset = -(size) }
#define IN_LINK_REGISTER { .kind = USP_RULE_SP_EDGE }
#define ROOT { .kind = USP_RULE_ROOT }
#define PLANTED_ROOT { .kind = USP_RULE_PLANTED_ROOT }
// clang-format on

/** x86 and x86_64 spell their calls alike. */
extern const char *const usp_x86_calls[];
