/* simpleperf keeps the ELF images by which ART describes its compiled methods in a file beside the recording, back to
 * back. It maps each method by a path such as perf.data_jit_app_cache:START-END, which gives its image's bytes. */
#pragma once

#include "perfdata/file.h"
#include "symbols/module.h"

struct usp_jit_cache_file {
	const char *suffix;
	struct usp_mapped_file mapping; // Empty if it was not found.
};

/** All zero at first. */
struct usp_jit_caches {
	USP_VEC(struct usp_jit_cache_file) files; // An app's, and the zygote's.
};

/** Gives the module of a mapping its image, if it is such a method's and the file is at hand. */
enum usp_status usp_jit_caches_supply(struct usp_jit_caches *caches, const struct usp_perfdata *recording,
				      const struct usp_mapping *mapping, struct usp_error *err);
void usp_jit_caches_deinit(struct usp_jit_caches *caches);
