/* What libdw is given in place of a file. It would decompress every section, even those it never reads, by writing to
 * the file's image, and older releases know no zstd. */
#pragma once

#include "elf/handle.h"

/** An ELF file of just the sections that lines and inlined calls need, decompressed. The caller closes it. Without
 * `lines` it may lack the line tables. */
enum usp_status usp_elf_debug_view(const struct usp_elf *elf, bool lines, struct usp_elf **out, struct usp_error *err);

struct usp_view_section {
	const char *name;
	const void *data;
	size_t size;
};

/** An ELF file, for the same machine as `elf`, whose sections libelf finds in these bytes. They are not copied. */
enum usp_status usp_elf_view_of(const struct usp_elf *elf, const struct usp_view_section *sections, size_t count,
				struct usp_elf **out, struct usp_error *err);
