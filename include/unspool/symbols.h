/* Names the addresses of an ELF file or of a live process. Part of libunspool.
 * Use a handle from one thread at a time; separate handles are independent. Nothing here is safe in a signal handler:
 * let the handler take the addresses with <unspool/unwind.h>, and name them later or in another process. */
#ifndef UNSPOOL_SYMBOLS_H
#define UNSPOOL_SYMBOLS_H

#include <unspool/frames.h>

#ifdef __cplusplus
extern "C" {
#endif

struct usp_symbols;

/** Zero is the default of each member. */
struct usp_symbols_options {
	uint32_t size;		  // Set to sizeof(struct usp_symbols_options).
	uint32_t no_download;	  // If not 0, no server is asked for debug files, whatever DEBUGINFOD_URLS says.
	const char *const *symfs; // More folders to look for debug files in. Ends with NULL.
	void (*on_notice)(void *context, const char *message); // Hears what is worth knowing but no failure.
	void *context;
};

/* On success the caller owns *out. `options` and `err` may be NULL. Of the arguments only `on_notice` and `context` are
 * kept. */

/** For the virtual addresses of a binary or of its debug file, as nm shows them. */
USP_API enum usp_status usp_symbols_open_file(const char *path, const struct usp_symbols_options *options,
					      struct usp_symbols **out, struct usp_error *err);
/** For the addresses of a process; 0 is this one. The process is not stopped. Its mappings are read and their files are
 *  opened now, so its addresses can still be named once it has ended. */
USP_API enum usp_status usp_symbols_open_process(int32_t pid, const struct usp_symbols_options *options,
						 struct usp_symbols **out, struct usp_error *err);
/** Accepts NULL. */
USP_API void usp_symbols_destroy(struct usp_symbols *symbols);

/** Reads the mappings of the process again. Call it after that has loaded or unloaded a library. After a failure the
 *  earlier mappings still hold. For a file it does nothing. */
USP_API enum usp_status usp_symbols_refresh(struct usp_symbols *symbols, struct usp_error *err);

/** The calls that were inlined at an address, and then the function that holds them. Code that has no name gives one
 *  frame with USP_FRAME_UNNAMED. A return address lies after its call, so subtract 1 from it first.
 *  The list belongs to `symbols`, and is valid until the next lookup. */
USP_API enum usp_status usp_symbols_lookup(struct usp_symbols *symbols, uint64_t address,
					   const struct usp_frames **frames, struct usp_error *err);

#ifdef __cplusplus
}
#endif
#endif
