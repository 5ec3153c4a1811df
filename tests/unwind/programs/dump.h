/* A stack as scenarios.c saves it and replay.c reads it: the registers, then mappings, each followed by its data. */
#pragma once

#include <stdint.h>

struct dumped_mapping {
	uint64_t start, end, offset;
	uint64_t executable;
	uint64_t data_size; // 0 if the bytes are those of the file.
	char path[512];
};
