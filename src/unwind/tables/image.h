/* The little that unwinding needs of an ELF file, whether it lies in memory as a file or as the loader laid it out.
 * Safe in a signal handler. */
#pragma once

#include <elf.h>

#include "base/cursor.h"
#include "unwind/arch/arch.h"

/** Bytes, and the address that the file gives the first of them. All zero is empty. */
struct usp_span {
	const uint8_t *data;
	size_t size;
	uint64_t address;
};

static inline struct usp_cursor usp_span_cursor(struct usp_span span)
{
	return usp_cursor_over(span.data, span.size, false);
}

struct usp_segment {
	uint32_t type, flags;
	uint64_t offset, address, file_size, memory_size, alignment;
};

struct usp_image {
	const struct usp_arch *arch;
	const uint8_t *data; // The ELF header.
	size_t size;	     // Of the file, or of the headers of a loaded image.
	const uint8_t *segments;
	uint64_t entry;
	uintptr_t bias; // Of a loaded image.
	uint16_t segment_count;
	bool loaded;
};

/** False unless the bytes start with the ELF and program headers of one of the five architectures. An image that
 *  only describes generated code may have no segments. */
bool usp_image_init(struct usp_image *image, const void *data, size_t size);
/** The same for an image that is loaded into this process, with `size` readable bytes at its header. */
bool usp_image_init_loaded(struct usp_image *image, const void *header, size_t size);

struct usp_segment usp_image_segment(const struct usp_image *image, size_t index);
/** The first segment of a type. */
bool usp_image_find_segment(const struct usp_image *image, uint32_t type, struct usp_segment *out);
/** The file's own address for its ELF header. False if nothing of it is loaded. */
bool usp_image_header_address(const struct usp_image *image, uint64_t *out);
/** The PT_LOAD that holds an address. */
bool usp_image_find_load(const struct usp_image *image, uint64_t address, struct usp_segment *out);
bool usp_image_is_code(const struct usp_image *image, uint64_t address);
/** What was added to the file's own address of the code that lies at `address`, and at `offset` in the file. False,
 *  with *bias unchanged, if that byte is in no executable segment. */
bool usp_image_bias_at(const struct usp_image *image, uint64_t address, uint64_t offset, uint64_t *bias);
/** The same for a whole mapping of the file's `offset` at `start`. False if it maps no code. Where two executable
 *  segments start in one page of the file their mappings look alike, and only usp_image_bias_at can tell. */
bool usp_image_bias(const struct usp_image *image, uint64_t start, uint64_t offset, uint64_t *bias);

/** From an address to the end of its segment. */
struct usp_span usp_image_bytes(const struct usp_image *image, uint64_t address);
/** The contents of the first segment of a type. */
struct usp_span usp_image_segment_bytes(const struct usp_image *image, uint32_t type);
/** Empty for a section that is absent or compressed, and for any in a loaded image. */
struct usp_span usp_image_section(const struct usp_image *image, const char *name);
struct usp_span usp_image_build_id(const struct usp_image *image);

/** True for a program, and for the dynamic loader: a library's entry point means nothing. */
bool usp_image_starts_process(const struct usp_image *image);
