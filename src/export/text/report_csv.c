/* A report as CSV. */
#include <inttypes.h>

#include "export/text/report.h"
#include "export/words.h"

/* Only text is quoted. */
static void write_cell(struct usp_buffer *out, struct usp_cell cell)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	usp_cell_write(&cell, true, cell.text ? &text : out);
	if (cell.text)
		usp_words_csv(out, usp_words_part(out, &text));
	usp_buffer_char(out, ',');
}

enum usp_status usp_report_write_csv(const struct usp_report *report, FILE *file, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer out = { 0 };
	const struct usp_keys *keys = report->options.keys;
	bool tree = usp_report_is_tree(report);
	for (const struct usp_key *key = keys->items; key < keys->items + keys->count; key++) {
		(key->kind == USP_KEY_FIELD ? usp_words_csv : usp_buffer_text)(&out, key->name);
		usp_buffer_char(&out, ',');
	}
	usp_buffer_printf(&out, "self,total,self_weight,total_weight,inlined%s\n", tree ? ",depth" : "");
	USP_FOR_EACH(row, &report->rows) {
		for (size_t i = 0; i < keys->count; i++)
			write_cell(&out, usp_report_cell(report, row, &keys->items[i]));
		usp_buffer_printf(&out, "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%s", row->cost.self,
				  row->cost.total, row->cost.self_weight, row->cost.total_weight,
				  usp_report_inlined(report, row) ? "true" : "false");
		if (tree)
			usp_buffer_printf(&out, ",%u", row->depth);
		usp_buffer_char(&out, '\n');
		USP_TRY(usp_buffer_flush_if_full(&out, file, err));
	}
	return usp_buffer_flush(&out, file, err);
}
