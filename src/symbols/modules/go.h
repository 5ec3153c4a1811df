/* The table by which Go's runtime names its own functions and lines. Stripping leaves it in place. */
#pragma once

#include <unspool/elf.h>

#include "base/buffer.h"
#include "symbols/module.h"

struct usp_go;

/** NULL if the binary, which must outlast the result, has no table of Go 1.16 or later. */
struct usp_go *usp_go_open(struct usp_elf *elf);
void usp_go_destroy(struct usp_go *go);

/** Goes on until a visit returns false. The names last as long as the binary. */
void usp_go_visit_functions(const struct usp_go *go, bool (*visit)(void *context, const struct usp_symbol *function),
			    void *context);

/** Gives the file and line of an address, with no function. */
bool usp_go_find_line(const struct usp_go *go, uint64_t vaddr, struct usp_name *out);

/** A run of instructions during which a function's frame has one size. */
struct usp_go_frame {
	uint64_t function;   // Its address.
	uint64_t start, end; // Offsets from there. A function's first run starts at 0.
	uint32_t stack_size; // How far sp lies below its value at the function's entry.
	bool is_root;
};

/** In order of address, until the visitor returns false. */
void usp_go_visit_frames(const struct usp_go *go, bool (*visit)(void *context, const struct usp_go_frame *frame),
			 void *context);

/** Writes the .debug_frame that a stripped Go binary has lost. False if it is no Go binary. */
bool usp_go_debug_frame(struct usp_elf *elf, struct usp_buffer *out);
