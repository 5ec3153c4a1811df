/* Build ids as text, and the digests that stand in for them. An identity is either. */
#pragma once

#include <unspool/elf.h>

#include "unwind/tables/digest.h"

enum {
	USP_RECORDED_ID_SIZE = 20, // perf.data holds this much of a build id.
	USP_BUILD_ID_TEXT_SIZE = 65,
};

/** Writes lower-case hex, and returns `text`. */
const char *usp_build_id_text(const struct usp_build_id *id, char text[USP_BUILD_ID_TEXT_SIZE]);

/** Takes hex, with or without 0x. False if it is none. */
bool usp_build_id_parse(const char *text, struct usp_build_id *id);

struct usp_build_id usp_identity_from_digest(const struct usp_digest *digest);

/** False for a true build id, and for none. `out` may be NULL. */
bool usp_identity_is_digest(const struct usp_build_id *identity, struct usp_digest *out);
