/* simpleperf keeps the ELF images by which ART describes its compiled methods in a file beside the recording, back to
 * back. It maps each method by a path such as perf.data_jit_app_cache:START-END, which gives its image's bytes. */
#pragma once

#include "base/file.h"
#include "base/table.h"
#include "symbols/module.h"

/** A file that may be the one. Several recordings write files of one name, so each place is kept. */
struct usp_jit_cache_file {
	uint32_t path_id;
	struct usp_mapped_file mapping;
};

/** All zero but `recording` and `symbolizer` is empty. */
struct usp_jit_caches {
	const char *recording; // Its path.
	const struct usp_symbolizer *symbolizer;
	struct usp_interner paths; // Those that have been looked for, as the recording spells them.
	USP_VEC(struct usp_jit_cache_file) files;
};

/** Gives the module of a mapping its image, if it is such a method's and the file is at hand. */
enum usp_status usp_jit_caches_supply(struct usp_jit_caches *caches, const struct usp_mapping *mapping,
				      struct usp_error *err);
void usp_jit_caches_deinit(struct usp_jit_caches *caches);
