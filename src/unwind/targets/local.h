/* Walking the code, and the stacks, of this process. Safe in a signal handler; nothing here changes errno. */
#pragma once

#include "unwind/walk.h"

/* glibc allocates a loaded library's thread-local storage on first use, unless it is of this model. */
#ifdef __GLIBC__
#define USP_HANDLER_TLS __attribute__((tls_model("initial-exec"))) __thread
#else
#define USP_HANDLER_TLS __thread
#endif

/* local.c */

/** Sets the members of `walk` down to `tag`, to read this process's memory. */
void usp_local_prepare(struct usp_walk *walk, enum usp_unwind_cache cache);

/* local_stack.c */

/** Makes the stack around `sp` the window. */
void usp_local_open_stack(struct usp_memory *memory, uint64_t sp);

/** Asks the kernel whether the page that holds an address can be read. */
bool usp_local_is_readable(uint64_t address);

/* local_code.c */

extern const struct usp_walk_source usp_local_source;

/* local_files.c */

/** The table of a loaded image's file, which has the sections that are not loaded, or NULL if it has none of use.
 *  `identity` is a hash that no other image has ever had, or 0. Such tables last as long as the process. */
struct usp_unwind_table *usp_local_file_table(const struct usp_image *image, uint64_t identity);

/* generated.c */

/** Fills `place` if a registered table covers the address, and then pins the tables until usp_generated_release. */
bool usp_generated_find(uint64_t address, struct usp_place *place);
void usp_generated_release(void);
