/* Makes modules of a recording's mappings, with the build ids, names and files that it carries for them. */
#pragma once

#include "perfdata/file.h"
#include "perfdata/tasks.h"

struct usp_perf_modules {
	struct usp_perfdata *file;
	struct usp_symbolizer *symbolizer;
	struct usp_perf_tasks *tasks;

	struct usp_interner paths;
	USP_VEC(struct usp_perf_path) by_path;
	size_t build_ids_seen; // A pipe brings more as it goes.
};

/** Set the first three members, then call this. */
enum usp_status usp_perf_modules_load(struct usp_perf_modules *modules, struct usp_error *err);
/** Applies an MMAP or MMAP2 record. */
enum usp_status usp_perf_modules_map(struct usp_perf_modules *modules, const struct usp_perf_record *record,
				     struct usp_error *err);
void usp_perf_modules_deinit(struct usp_perf_modules *modules);
