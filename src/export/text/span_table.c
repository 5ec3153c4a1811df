#include "export/text/span_table.h"

#include <inttypes.h>

#include "base/text.h"
#include "export/json.h"
#include "export/words.h"

enum {
	WIDEST_KEY = 60 // A longer one does not push the other rows aside.
};

static const struct column {
	const char *name, *title;
	size_t offset;
	bool is_time;
} columns[] = {
	{ "count", "Count", offsetof(struct usp_duration_row, count), false },
	{ "total", "Total", offsetof(struct usp_duration_row, total), true },
	{ "mean", "Mean", offsetof(struct usp_duration_row, mean), true },
	{ "median", "Median", offsetof(struct usp_duration_row, median), true },
	{ "p99", "p99", offsetof(struct usp_duration_row, p99), true },
	{ "max", "Max", offsetof(struct usp_duration_row, max), true },
	{ "unfinished", "Unfinished", offsetof(struct usp_duration_row, unfinished), false },
};

static uint64_t cell(const struct usp_duration_row *row, size_t column)
{
	return *(const uint64_t *)((const char *)row + columns[column].offset);
}

static void append_duration(struct usp_buffer *out, uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;
	double value = ns;
	for (; value >= 1000 && unit + 1 < USP_COUNT(units); unit++)
		value /= 1000;
	usp_buffer_printf(out, "%7.*f %-2s  ", unit ? 2 : 0, value, units[unit]);
}

static const char *key_text(const struct usp_durations *durations, const struct usp_duration_row *row, size_t key)
{
	if (!row)
		return durations->keys.items[key].name;
	return row->keys[key] ?: "-";
}

/* The titles if `row` is NULL. */
static void append_line(struct usp_buffer *out, const struct usp_durations *durations,
			const struct usp_duration_row *row, const size_t *widths)
{
	for (size_t i = 0; i < USP_COUNT(columns); i++) {
		if (!row || (columns[i].is_time && !row->count))
			usp_buffer_printf(out, "%10s  ", row ? "-" : columns[i].title);
		else if (columns[i].is_time)
			append_duration(out, cell(row, i));
		else
			usp_buffer_printf(out, "%10" PRIu64 "  ", cell(row, i));
	}
	for (size_t i = 0; i < durations->keys.count; i++) {
		size_t start = out->count;
		usp_text_printable(out, key_text(durations, row, i));
		if (i + 1 < durations->keys.count)
			usp_buffer_fill(out, ' ', 2 + widths[i] - USP_MIN(widths[i], out->count - start));
	}
	usp_buffer_char(out, '\n');
}

enum usp_status usp_span_table_text(const struct usp_durations *durations, FILE *file, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer out = { 0 };
	USP_AUTO_FREE size_t *widths = calloc(durations->keys.count, sizeof(*widths));
	if (!widths)
		return usp_fail_nomem(err);
	for (size_t i = 0; i < durations->keys.count; i++) {
		widths[i] = strlen(key_text(durations, NULL, i));
		USP_FOR_EACH(row, &durations->rows)
			widths[i] = USP_MAX(widths[i], strnlen(key_text(durations, row, i), WIDEST_KEY));
	}
	append_line(&out, durations, NULL, widths);
	USP_FOR_EACH(row, &durations->rows) {
		append_line(&out, durations, row, widths);
		USP_TRY(usp_buffer_flush_if_full(&out, file, err));
	}
	return usp_buffer_flush(&out, file, err);
}

enum usp_status usp_span_table_json(const struct usp_durations *durations, FILE *file, struct usp_error *err)
{
	USP_AUTO_JSON json_object *table = json_object_new_object();
	json_object *rows = json_object_new_array();
	USP_FOR_EACH(row, &durations->rows) {
		json_object *object = json_object_new_object();
		for (size_t i = 0; i < durations->keys.count; i++)
			if (row->keys[i])
				usp_json_set(object, durations->keys.items[i].name, usp_json_text(row->keys[i]));
		for (size_t i = 0; i < USP_COUNT(columns); i++)
			usp_json_set(object, columns[i].name, json_object_new_uint64(cell(row, i)));
		usp_json_push(rows, object);
	}
	usp_json_set(table, "unit", usp_json_text("ns"));
	usp_json_set(table, "lost", json_object_new_uint64(durations->lost));
	usp_json_set(table, "rows", rows);
	return usp_json_write(table, true, file, err);
}

enum usp_status usp_span_table_csv(const struct usp_durations *durations, FILE *file, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer out = { 0 };
	USP_FOR_EACH(key, &durations->keys) {
		usp_words_csv(&out, key->name);
		usp_buffer_char(&out, ',');
	}
	for (size_t i = 0; i < USP_COUNT(columns); i++)
		usp_buffer_printf(&out, "%s%c", columns[i].name, i + 1 < USP_COUNT(columns) ? ',' : '\n');
	USP_FOR_EACH(row, &durations->rows) {
		for (size_t i = 0; i < durations->keys.count; i++) {
			usp_words_csv(&out, row->keys[i] ? row->keys[i] : "");
			usp_buffer_char(&out, ',');
		}
		for (size_t i = 0; i < USP_COUNT(columns); i++)
			usp_buffer_printf(&out, "%" PRIu64 "%c", cell(row, i), i + 1 < USP_COUNT(columns) ? ',' : '\n');
		USP_TRY(usp_buffer_flush_if_full(&out, file, err));
	}
	return usp_buffer_flush(&out, file, err);
}
