/* What the files of this folder share: the insides of a symbolizer and of a module. */
#pragma once

#include <pthread.h>

#include "base/table.h"
#include "elf/handle.h"
#include "symbols/table.h"

struct usp_kernel_state {
	struct usp_module_state *module; // The kernel's own.
	struct usp_buffer recorded_kallsyms;
	char anchor[32]; // The symbol that lay at `anchor_address`; "" if the recording does not say.
	uint64_t anchor_address;
	uint64_t shift; // A recorded address less that in vmlinux.
};

struct usp_symbolizer {
	struct usp_symbolizer_options options; // Its texts are our copies.
	const struct usp_arch *arch;	       // The recording's, or NULL.
	bool live, foreign;
	struct usp_interner module_keys, strings;
	USP_VEC(struct usp_module_state *) modules;
	struct usp_arena arena;
	struct usp_kernel_state kernel;
	pthread_mutex_t file_lock; // Recursive. Guards each module's `binary`, `debug` and `places`, and the notices.
};

struct usp_found_file {
	bool sought;
	struct usp_elf *elf; // NULL if there is none.
	const char *path;
};

struct usp_module_state {
	struct usp_module module; // First: what others see.
	struct usp_symbolizer *symbolizer;

	struct usp_found_file binary, debug;
	uint64_t inode; // Of `binary`, if it was opened through a live process.
	USP_VEC(const char *) places;
	const char *failure; // Why there is no binary.
	struct usp_arena file_arena;
	_Atomic(struct usp_unwind_table *) unwind_table;
	_Atomic bool no_unwind_table;

	bool has_layout, has_stored, loaded, asked, named;
	uint64_t min_vaddr, min_offset;
	usp_symbol_table stored, own;
	USP_VEC(void *) texts; // The text that the names of `own` lie in.
	USP_VEC(uint64_t) dex_offsets;

	const char *source; // Where a symbol map or a jitdump is read, if not at its path.
	int fd;		    // A jitdump, or the folder that holds a container's symbol map; else -1.
	bool jitdump_sought, jitdump_big_endian, jitdump_untimed;
};

static inline struct usp_module_state *usp_module_state(const struct usp_module *module)
{
	return (struct usp_module_state *)module;
}

/** The module's binary and its separate debug file, each sought on first use; NULL if there is none. */
struct usp_elf *usp_module_binary(struct usp_module_state *state);
struct usp_elf *usp_module_debug_file(struct usp_module_state *state);

/** Makes an open file the module's binary, unless it has one. Takes it over in either case. */
void usp_module_adopt(struct usp_module_state *state, struct usp_elf *elf, const char *path);

/** Calls `attempt` with each place where a file of this module may be, until it returns true. Returns whether it did.
 */
bool usp_module_search(struct usp_module_state *state, bool (*attempt)(void *context, const char *path), void *context);

/* Each fills `own` from one kind of source. */
void usp_load_elf_symbols(struct usp_module_state *state);
void usp_load_kernel_symbols(struct usp_module_state *state);
void usp_load_symbol_map(struct usp_module_state *state);
void usp_load_jitdump(struct usp_module_state *state);

struct usp_build_id usp_module_expected_id(const struct usp_module_build_id *id);
struct usp_module_build_id usp_module_id_of(const struct usp_build_id *id);

/** Appends a stored name as people read it. */
void usp_demangle(const char *name, struct usp_buffer *out);
