/* The code that a running process has generated, for a walk to read. A sample is a moment old by the time that it is
 * walked, so nothing is kept from one sample to the next. */
#pragma once

#include "unwind/targets/offline.h"

struct usp_live_code {
	int32_t pid;
	uint64_t address; // Of `bytes`.
	size_t size;
	uint8_t bytes[4096];
};

/** Comes before each sample. */
static inline void usp_live_code_enter(struct usp_live_code *code, int32_t pid)
{
	code->pid = pid;
	code->size = 0;
}

struct usp_code_source usp_live_code_source(struct usp_live_code *code);
