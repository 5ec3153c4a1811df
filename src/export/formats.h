/* The formats of `export`. Each has a file of its own. */
#pragma once

#include <stdio.h>

#include "profile/activity.h"

struct usp_export {
	struct usp_trace *trace; // Not yet read.
	struct usp_symbolizer *symbolizer;
	struct usp_profile_options profile; // What the user asked for.
	struct usp_spans_options named_spans;
	struct usp_notices notices;
	const char *title;
	bool source;			   // A page quotes source files.
	struct usp_notices on_source_read; // Hears the path of each.
	FILE *file;
};

/** Reads the trace into a profile with the user's options, as changed in `job`, and gives its caveats as notices. */
enum usp_status usp_export_profile(const struct usp_export *job, struct usp_profile **out, struct usp_error *err);
/** The same for the formats that have a timeline. Also after a failure, the caller deinitialises *out. */
enum usp_status usp_export_activity(const struct usp_export *job, struct usp_activity_options options,
				    struct usp_activity *out, struct usp_error *err);

enum usp_status usp_export_folded(struct usp_export *job, struct usp_error *err);
enum usp_status usp_export_svg(struct usp_export *job, struct usp_error *err);
enum usp_status usp_export_html(struct usp_export *job, struct usp_error *err);
enum usp_status usp_export_pprof(struct usp_export *job, struct usp_error *err);
enum usp_status usp_export_firefox(struct usp_export *job, struct usp_error *err);
enum usp_status usp_export_speedscope(struct usp_export *job, struct usp_error *err);
enum usp_status usp_export_chrome(struct usp_export *job, struct usp_error *err);
enum usp_status usp_export_simpleperf(struct usp_export *job, struct usp_error *err);
enum usp_status usp_export_perf_script(struct usp_export *job, struct usp_error *err);
