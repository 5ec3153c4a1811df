/* What the rest of unspool knows of an ELF handle, beyond <unspool/elf.h>. */
#pragma once

#include <gelf.h>
#include <unspool/elf.h>

#include "elf/blob.h"
#include "elf/build_id.h"

struct usp_elf_segment {
	uint64_t vaddr, offset, file_size, memory_size;
	bool executable;
};

struct usp_elf_unpacked {
	size_t section;
	struct usp_buffer contents;
};

struct usp_elf {
	char *name; // For messages.
	struct usp_blob image;
	Elf *libelf;
	GElf_Ehdr header;
	size_t section_names;
	bool has_code; // False for a separate debug file, whose code sections take no room.
	struct usp_build_id build_id;
	USP_VEC(struct usp_elf_segment) segments; // The loaded ones.
	USP_VEC(struct usp_elf_unpacked) unpacked;
	struct usp_elf *mini; // The file in .gnu_debugdata, once it has been opened.
};

USP_DEFINE_AUTO(usp_elf)

/** Takes over the image, also on failure. */
enum usp_status usp_elf_open_image(struct usp_blob *image, const char *name, const struct usp_build_id *expected,
				   struct usp_elf **out, struct usp_error *err);

/** Its build id, or else a digest, for which much of the file is read. Empty if we do not know its architecture. It
 *  discards what usp_mapped_file_keep() has copied, so it comes first. */
struct usp_build_id usp_elf_identity(const struct usp_elf *elf);

/** The name and the id of the file that dwz has moved some of this one's DWARF into. False if it names none. */
bool usp_elf_supplement_link(struct usp_elf *elf, const char **name, struct usp_build_id *id);

/** The loaded segment whose bytes in the file hold this offset, or whose memory this address; else NULL. */
const struct usp_elf_segment *usp_elf_segment_at_offset(const struct usp_elf *elf, uint64_t offset);
const struct usp_elf_segment *usp_elf_segment_at_address(const struct usp_elf *elf, uint64_t vaddr);

/** Also a position for usp_elf_next_section, for which it starts as all zero. */
struct usp_elf_section {
	Elf_Scn *libelf;
	size_t index;
	const char *name;
	GElf_Shdr header;
};

bool usp_elf_next_section(const struct usp_elf *elf, struct usp_elf_section *section);
bool usp_elf_section_at(const struct usp_elf *elf, size_t index, struct usp_elf_section *out);
bool usp_elf_find_section(const struct usp_elf *elf, const char *name, struct usp_elf_section *out);

/** Whether a section of this name has bytes in the file. */
bool usp_elf_has_section(const struct usp_elf *elf, const char *name);

bool usp_elf_section_is_packed(const struct usp_elf_section *section);

/** A section's bytes as they lie in the file. False if they reach past its end. */
bool usp_elf_section_bytes(const struct usp_elf *elf, const struct usp_elf_section *section, const uint8_t **data,
			   size_t *size);

/** Appends a section's contents, decompressed if need be. */
enum usp_status usp_elf_section_copy(const struct usp_elf *elf, const struct usp_elf_section *section,
				     struct usp_buffer *out, struct usp_error *err);

/** The ELF file packed in .gnu_debugdata, which `elf` owns. */
enum usp_status usp_elf_mini_debug(struct usp_elf *elf, struct usp_elf **out, struct usp_error *err);

/** An entry of a procedure linkage table. It calls `name`, or if that is NULL what the resolver there picks. */
struct usp_elf_stub {
	uint64_t vaddr, size, resolver;
	const char *name;
};

/** Visits the entries whose targets can be told. The visitor, and so the result, is false when out of memory. */
bool usp_elf_visit_stubs(const struct usp_elf *elf, bool (*visit)(void *context, const struct usp_elf_stub *stub),
			 void *context);

bool usp_elf_section_holds_stubs(const struct usp_elf_section *section);
