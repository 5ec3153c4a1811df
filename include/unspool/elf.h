/* ELF files of either class and byte order: on disk, inside an APK, or in memory. Part of libunspool.
 *
 * A handle keeps its file mapped and holds no descriptor. Use it from one thread at a time. Whatever a handle gives
 * out belongs to it, and lasts until it is destroyed. Every `err` may be NULL. Nothing here prints.
 *
 *   USP_E_NOT_FOUND          no such file, or no such entry in the APK
 *   USP_E_IO                 it could not be read (USP_E_PERMISSION: it may not be)
 *   USP_E_CORRUPT            it is not ELF, or is malformed
 *   USP_E_NO_SYMBOLS         it has no such symbol table
 *   USP_E_NO_BUILD_ID        it has no build id
 *   USP_E_BUILD_ID_MISMATCH  it has another build id than the one asked for
 *   USP_E_NO_SECTION         it has no such section
 */
#ifndef UNSPOOL_ELF_H
#define UNSPOOL_ELF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unspool/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A longer id is cut to 32 bytes. This layout never changes. */
struct usp_build_id {
	uint8_t size;
	uint8_t bytes[32];
};

/** Recordings pad an id with zeros to 20 bytes, or cut it to 20; such an id equals the original. */
USP_API bool usp_build_id_equal(const struct usp_build_id *a, const struct usp_build_id *b);

/** The build id among ELF notes of either byte order. */
USP_API enum usp_status usp_build_id_from_notes(const void *notes, size_t size, struct usp_build_id *out,
						struct usp_error *err);

/** The build id in a file of bare notes, such as /sys/kernel/notes. */
USP_API enum usp_status usp_build_id_from_note_file(const char *path, struct usp_build_id *out, struct usp_error *err);

/** Whether the bytes start as an ELF file does. */
USP_API bool usp_is_elf(const void *data, size_t size);

/** As usp_is_elf, for a file at an offset. Leaves the descriptor's position alone. */
USP_API bool usp_is_elf_at(int fd, uint64_t offset);

/** Whether a name is $a, $d, $t or $x, alone or before a dot, also behind __dl_: such a symbol marks where code and
 *  data begin, and names nothing. */
USP_API bool usp_is_arm_mapping_symbol(const char *name);

struct usp_elf;

/* Each opener takes the build id that the file must have, or NULL for any. The caller owns *out. */

/** Opens a regular file, or an entry of a ZIP archive named as in "app.apk!/lib/arm64-v8a/libx.so". */
USP_API enum usp_status usp_elf_open(const char *path, const struct usp_build_id *expected, struct usp_elf **out,
				     struct usp_error *err);

/** Opens `size` bytes of a file from `offset`; a size of 0 reaches to the file's end. */
USP_API enum usp_status usp_elf_open_range(const char *path, uint64_t offset, uint64_t size,
					   const struct usp_build_id *expected, struct usp_elf **out,
					   struct usp_error *err);

/** The bytes are never written, and must outlast the handle. */
USP_API enum usp_status usp_elf_open_memory(const void *data, size_t size, const struct usp_build_id *expected,
					    struct usp_elf **out, struct usp_error *err);

/** Accepts NULL. */
USP_API void usp_elf_destroy(struct usp_elf *elf);

/** The whole image. */
USP_API const void *usp_elf_bytes(const struct usp_elf *elf, size_t *size);

/** The header's e_machine. */
USP_API unsigned usp_elf_machine(const struct usp_elf *elf);
USP_API bool usp_elf_is_64_bit(const struct usp_elf *elf);
USP_API bool usp_elf_is_big_endian(const struct usp_elf *elf);

USP_API enum usp_status usp_elf_build_id(const struct usp_elf *elf, struct usp_build_id *out, struct usp_error *err);

/** The address and file offset of the lowest executable segment. If there is none: false, and both are 0. */
USP_API bool usp_elf_min_executable(const struct usp_elf *elf, uint64_t *vaddr, uint64_t *offset);

/** A section's contents, decompressed if need be, to at most 1 GiB. ".debug_x" also finds ".zdebug_x". A section that
 *  takes no room in the file, such as .bss, has size 0. */
USP_API enum usp_status usp_elf_section(struct usp_elf *elf, const char *name, const void **data, size_t *size,
					struct usp_error *err);

enum usp_elf_symbol_flags {
	USP_ELF_FUNCTION = 1,
	USP_ELF_LABEL = 2,   // It has no type and lies in a text section, as assembly's labels do.
	USP_ELF_IN_TEXT = 4, // Its section is executable.
	USP_ELF_THUMB = 8,   // A Thumb function. The bit that says so has been cleared from `vaddr`.
	USP_ELF_GLOBAL = 16,
	USP_ELF_WEAK = 32,
	USP_ELF_INDIRECT = 64, // The resolver of an indirect function.
};

/** Later releases may add members at the end. */
struct usp_elf_symbol {
	const char *name; // As stored: mangled, and with any __dl_ prefix. Lasts as long as the handle.
	uint64_t vaddr, size;
	uint64_t section_end; // The address at which its section ends; 0 if it has none.
	uint32_t section;     // That section's index, or 0.
	uint32_t flags;	      // Of enum usp_elf_symbol_flags.
	const char *file;     // For a local symbol, the source file that the table lists it under; else NULL.
};

/** `symbol` is valid during the call. Return false to stop. */
typedef bool usp_elf_symbol_visitor(void *context, const struct usp_elf_symbol *symbol);

/** Visits the defined, named symbols of .symtab, in its order, without ARM's mapping symbols. A file without .symtab
 *  gives those of .dynsym, then those in .gnu_debugdata. */
USP_API enum usp_status usp_elf_symbols(struct usp_elf *elf, usp_elf_symbol_visitor *visit, void *context,
					struct usp_error *err);

/** As usp_elf_symbols, for .dynsym alone. */
USP_API enum usp_status usp_elf_dynamic_symbols(struct usp_elf *elf, usp_elf_symbol_visitor *visit, void *context,
						struct usp_error *err);

#ifdef __cplusplus
}
#endif
#endif
