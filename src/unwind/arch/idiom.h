/* Matches machine code against an architecture's idioms. Safe in a signal handler. */
#pragma once

#include "unwind/arch/arch.h"

enum {
	USP_CODE_REACH = 16
};

/** The code on either side of a pc, which is at bytes[USP_CODE_REACH]. Only `start` to `end` could be read. */
struct usp_code_window {
	uint8_t bytes[2 * USP_CODE_REACH];
	uint8_t start, end;
};

/** The first idiom that matches, among those whose use has its bit set in `uses`; or NULL. */
const struct usp_idiom *usp_idiom_find(const struct usp_arch *arch, const struct usp_code_window *code, unsigned uses);

bool usp_idiom_follows_call(const struct usp_arch *arch, const struct usp_code_window *code);
