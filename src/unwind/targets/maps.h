/* Reads /proc/PID/maps by raw system calls. Safe in a signal handler, but changes errno. */
#pragma once

#include "base/util.h"

struct usp_maps_line {
	uint64_t start, end, offset, device, inode;
	bool readable, writable, executable;
	const char *path; // "" for anonymous memory. Valid during the visit.

	/** The mapping that would hold the ELF header of this one's file, if it is ELF; 0 for anonymous memory.
	 *  Its file offset is not 0 for a library inside an APK. */
	uint64_t header, header_offset;
};

/** Visits each line until a visit returns false. False, with errno set, if the file cannot be read. */
bool usp_maps_scan(const char *path, bool (*visit)(void *context, const struct usp_maps_line *line), void *context);
