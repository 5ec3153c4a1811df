/* The forms of a difference. */
#pragma once

#include "base/buffer.h"
#include "export/text/report.h"
#include "profile/diff.h"

/** Appends the change of the whole, in a line. */
void usp_diff_summary(const struct usp_diff *diff, struct usp_buffer *out);

enum usp_status usp_diff_write_text(const struct usp_diff *diff, struct usp_text_style style, FILE *file,
				    struct usp_error *err);
enum usp_status usp_diff_write_json(const struct usp_diff *diff, FILE *file, struct usp_error *err);
/** An SVG element, which may stand in a page as well as in a file of its own. */
enum usp_status usp_diff_write_svg(const struct usp_diff *diff, const char *title, FILE *file, struct usp_error *err);
enum usp_status usp_diff_write_html(const struct usp_diff *diff, const char *title, FILE *file, struct usp_error *err);

/** Appends, for each run that lost samples, "; " and words that say how many. */
void usp_diff_losses(const struct usp_diff *diff, struct usp_buffer *out);
