/* An architecture is data: every build holds every row. */
#pragma once

#include <unspool/unwind.h>

#include "base/util.h"

struct usp_arch {
	const char *name;
	enum usp_arch_id id;
	uint16_t elf_machine;
	uint8_t word_size;
};

/* Each yields NULL for one that is not among the five. */
const struct usp_arch *usp_arch_by_id(enum usp_arch_id id);
const struct usp_arch *usp_arch_by_machine(uint16_t elf_machine);
/** Takes uname's spellings, such as i686, aarch64 and armv7l. */
const struct usp_arch *usp_arch_by_name(const char *name);
