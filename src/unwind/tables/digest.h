/* What tells one build from another where the linker wrote no GNU build id. Recordings and traces store digests, so
 * the way that one is computed never changes. Safe in a signal handler. */
#pragma once

#include "base/util.h"

struct usp_image;

/** It has three parts, so that a stripped file still matches the one that it was made from. */
struct usp_digest {
	uint64_t code;	  // Of Go's build id, or else of all that is loaded read-only. 0 if the file was never seen.
	uint32_t symbols; // Of the functions in .symtab; 0 if it has none.
	uint32_t debug;	  // Of the names and lines in its DWARF; 0 if it has none.
};

enum {
	USP_PACKED_DIGEST_SIZE = 20
};

/** `file` is not a loaded image. `is_mapped` says that all of it is a read-only mapping of a file, whose pages can be
 *  given back once they have been read. */
struct usp_digest usp_digest_of(const struct usp_image *file, bool is_mapped);

/** Whether both are of one build. The digest of a file that was never seen matches none. */
bool usp_digest_matches(const struct usp_digest *a, const struct usp_digest *b);

/** Writes it in the form of a build id, with a mark that tells it from one. */
void usp_digest_pack(const struct usp_digest *digest, uint8_t out[USP_PACKED_DIGEST_SIZE]);

/** False if the bytes are a true build id. */
bool usp_digest_unpack(const uint8_t *bytes, size_t size, struct usp_digest *out);
