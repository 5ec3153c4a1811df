/* The inside of an ELF handle, and what the layers above need beyond <unspool/elf.h>. */
#pragma once

#include <gelf.h>
#include <unspool/elf.h>

#include "base/arena.h"
#include "base/file.h"

enum {
	USP_ELF_LARGEST_SECTION = 1 << 30
};

struct usp_elf_unpacked {
	size_t section;
	struct usp_buffer bytes;
};

struct usp_elf {
	char *path; // For messages.
	const uint8_t *data;
	size_t size;
	struct usp_mapped_file mapping; // One of these two holds `data`, unless the caller does.
	struct usp_buffer copy;

	Elf *libelf;
	GElf_Ehdr header;
	struct usp_build_id build_id;
	USP_VEC(GElf_Phdr) segments; // The loaded ones.
	USP_VEC(struct usp_elf_unpacked) unpacked;
	struct usp_elf *mini; // From .gnu_debugdata.
	struct usp_arena names;
};

static inline void usp_elf_destroy(struct usp_elf *elf)
{
	usp_elf_close(elf);
}
USP_DEFINE_AUTO(usp_elf)

/** As usp_elf_open_memory, but takes over the bytes, also when it fails. `name` is for messages. */
enum usp_status usp_elf_open_buffer(struct usp_buffer *bytes, const char *name, const struct usp_build_id *expected,
				    struct usp_elf **out, struct usp_error *err);

/** NULL if there is none. */
Elf_Scn *usp_elf_find_section(const struct usp_elf *elf, const char *name, GElf_Shdr *header);

/** The ELF file in .gnu_debugdata, which belongs to `elf`. */
enum usp_status usp_elf_mini_debuginfo(struct usp_elf *elf, struct usp_elf **out, struct usp_error *err);

/** Visits a NAME@plt for each entry of the procedure linkage tables whose target is certain. */
enum usp_status usp_elf_plt_symbols(struct usp_elf *elf, usp_elf_symbol_visitor *visit, void *context,
				    struct usp_error *err);

/** The loaded segment that holds a virtual address or a file offset, an executable one if there is; or NULL. */
const GElf_Phdr *usp_elf_segment_at(const struct usp_elf *elf, uint64_t value, bool is_offset);
