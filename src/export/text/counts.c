#include "export/text/counts.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "export/json.h"
#include "perfdata/event_names.h"

enum {
	NAME_WIDTH = 32
};

/* Welford's method. */
void usp_series_add(struct usp_series *series, double value)
{
	double step = value - series->mean;
	series->mean += step / ++series->count;
	series->squares += step * (value - series->mean);
}

/* Of the mean, as perf gives it. */
static double standard_error(const struct usp_series *series)
{
	return series->count > 1 ? sqrt(series->squares / (series->count - 1) / series->count) : 0;
}

static double error_percent(const struct usp_series *series)
{
	return series->mean ? 100 * standard_error(series) / series->mean : 0;
}

void usp_tally_add(struct usp_tally *tally, struct usp_count count)
{
	tally->supported |= count.supported;
	tally->enabled_ns += count.enabled_ns;
	tally->running_ns += count.running_ns;
	usp_series_add(&tally->value, usp_count_scaled(count));
}

/* One event, as every layout shows it. */
struct line {
	const struct usp_tally *tally;
	const char *name, *unit, *metric_unit;
	char value[32];
	bool counted;
	double metric, running_percent;
	uint64_t running_ns;
};

static bool is_clock(const struct perf_event_attr *attr)
{
	return strcmp(usp_perf_event_unit(attr), "ns") == 0;
}

/* `cpus` keeps a ratio within one kind of core. */
static double mean_of(const struct usp_counts *counts, uint32_t type, uint64_t config, const char *cpus)
{
	USP_FOR_EACH(spec, &counts->specs->list)
		if (spec->attr.type == type && spec->attr.config == config && strcmp(spec->cpus ?: "", cpus ?: "") == 0)
			return counts->tallies[spec - counts->specs->list.items].value.mean;
	return 0;
}

static void set_metric(struct line *line, double numerator, double denominator, const char *unit)
{
	line->metric = denominator ? numerator / denominator : 0;
	line->metric_unit = denominator ? unit : NULL;
}

static void derive_metric(const struct usp_counts *counts, const struct usp_event_spec *spec, struct line *line)
{
	const struct perf_event_attr *attr = &spec->attr;
	static const char *const rates[] = { "/sec", "K/sec", "M/sec", "G/sec" };
	double value = line->tally->value.mean;
	double cpu_ns = mean_of(counts, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, NULL)
				?: mean_of(counts, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, NULL);
	uint64_t hardware = attr->type == PERF_TYPE_HARDWARE ? attr->config : UINT64_MAX;
	if (is_clock(attr)) {
		set_metric(line, value / 1e9, counts->elapsed.mean, "CPUs utilized");
	} else if (hardware == PERF_COUNT_HW_CPU_CYCLES) {
		set_metric(line, value, cpu_ns, "GHz");
	} else if (hardware == PERF_COUNT_HW_INSTRUCTIONS) {
		set_metric(line, value, mean_of(counts, attr->type, PERF_COUNT_HW_CPU_CYCLES, spec->cpus),
			   "insn per cycle");
	} else if (hardware == PERF_COUNT_HW_BRANCH_MISSES) {
		set_metric(line, 100 * value,
			   mean_of(counts, attr->type, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, spec->cpus),
			   "% of all branches");
	} else if (hardware == PERF_COUNT_HW_CACHE_MISSES) {
		set_metric(line, 100 * value, mean_of(counts, attr->type, PERF_COUNT_HW_CACHE_REFERENCES, spec->cpus),
			   "% of all cache refs");
	} else {
		set_metric(line, value * 1e9, cpu_ns, rates[0]);
		for (size_t step = 1; step < USP_COUNT(rates) && line->metric >= 1000; step++)
			set_metric(line, line->metric, 1000, rates[step]);
	}
}

static struct line describe(const struct usp_counts *counts, size_t index)
{
	const struct usp_event_spec *spec = &counts->specs->list.items[index];
	const struct usp_tally *tally = &counts->tallies[index];
	bool clock = is_clock(&spec->attr);
	struct line line = { .tally = tally,
			     .name = spec->name,
			     .unit = clock ? "msec" : "",
			     .counted = tally->running_ns > 0,
			     .running_percent = tally->enabled_ns ? 100.0 * tally->running_ns / tally->enabled_ns : 100,
			     .running_ns = tally->running_ns / USP_MAX(tally->value.count, 1) };
	if (line.counted) {
		snprintf(line.value, sizeof(line.value), clock ? "%.2f" : "%.0f",
			 tally->value.mean / (clock ? 1e6 : 1));
		derive_metric(counts, spec, &line);
	} else {
		snprintf(line.value, sizeof(line.value), tally->supported ? "<not counted>" : "<not supported>");
	}
	return line;
}

static void write_text_line(const struct usp_counts *counts, const struct line *line, struct usp_buffer *out)
{
	if (counts->interval_end)
		usp_buffer_printf(out, "%16.9f ", counts->interval_end);
	usp_buffer_printf(out, "%18s %-4s ", line->value, line->unit);
	usp_text_printable(out, line->name);
	int padding = NAME_WIDTH - strnlen(line->name, NAME_WIDTH);
	if (line->metric_unit)
		usp_buffer_printf(out, "%*s # %8.3f %-23s", padding, "", line->metric, line->metric_unit);
	if (line->counted && line->tally->value.count > 1)
		usp_buffer_printf(out, "  ( +-%6.2f%% )", error_percent(&line->tally->value));
	if (line->running_percent < 100)
		usp_buffer_printf(out, "  (%.2f%%)", line->running_percent);
	usp_buffer_char(out, '\n');
}

static void write_text(const struct usp_counts *counts, struct usp_buffer *out)
{
	const struct usp_series *elapsed = &counts->elapsed;
	if (!counts->interval_end) {
		usp_buffer_text(out, "\n Performance counter stats for ");
		usp_text_printable(out, counts->subject);
		if (elapsed->count > 1)
			usp_buffer_printf(out, " (%" PRIu64 " runs)", elapsed->count);
		usp_buffer_text(out, ":\n\n");
	}
	for (size_t i = 0; i < counts->specs->list.count; i++) {
		struct line line = describe(counts, i);
		write_text_line(counts, &line, out);
	}
	if (counts->interval_end)
		return;
	if (elapsed->count > 1)
		usp_buffer_printf(out, "\n%18.6f +- %.6f seconds time elapsed  ( +-%6.2f%% )\n\n", elapsed->mean,
				  standard_error(elapsed), error_percent(elapsed));
	else
		usp_buffer_printf(out, "\n%18.9f seconds time elapsed\n\n", elapsed->mean);
	if (elapsed->count == 1 && counts->user >= 0)
		usp_buffer_printf(out, "%18.9f seconds user\n%18.9f seconds sys\n\n", counts->user, counts->system);
}

static void write_separated(const struct usp_counts *counts, const struct line *line, struct usp_buffer *out)
{
	const char *gap = counts->separator;
	if (counts->interval_end)
		usp_buffer_printf(out, "%16.9f%s", counts->interval_end, gap);
	usp_buffer_printf(out, "%s%s%s%s", line->value, gap, line->unit, gap);
	usp_text_printable(out, line->name);
	if (line->tally->value.count > 1)
		usp_buffer_printf(out, "%s%.2f%%", gap, error_percent(&line->tally->value));
	usp_buffer_printf(out, "%s%" PRIu64 "%s%.2f%s", gap, line->running_ns, gap, line->running_percent, gap);
	if (line->metric_unit)
		usp_buffer_printf(out, "%.3f", line->metric);
	usp_buffer_printf(out, "%s%s\n", gap, line->metric_unit ?: "");
}

static json_object *perf_object(const struct usp_counts *counts, const struct line *line)
{
	json_object *object = json_object_new_object();
	if (counts->interval_end)
		usp_json_set(object, "interval", json_object_new_double(counts->interval_end));
	usp_json_set(object, "counter-value", usp_json_text(line->value));
	usp_json_set(object, "unit", usp_json_text(line->unit));
	usp_json_set(object, "event", usp_json_text(line->name));
	if (line->tally->value.count > 1)
		usp_json_set(object, "variance", json_object_new_double(error_percent(&line->tally->value)));
	usp_json_set(object, "event-runtime", json_object_new_uint64(line->running_ns));
	usp_json_set(object, "pcnt-running", json_object_new_double(line->running_percent));
	usp_json_set(object, "metric-value", json_object_new_double(line->metric));
	usp_json_set(object, "metric-unit", usp_json_text(line->metric_unit ?: ""));
	return object;
}

static json_object *document(const struct usp_counts *counts)
{
	json_object *whole = json_object_new_object(), *events = json_object_new_array();
	for (size_t i = 0; i < counts->specs->list.count; i++) {
		struct line line = describe(counts, i);
		json_object *event = json_object_new_object();
		usp_json_set(event, "event", usp_json_text(line.name));
		usp_json_set(event, "supported", json_object_new_boolean(line.tally->supported));
		usp_json_set(event, "unit", usp_json_text(usp_perf_event_unit(&counts->specs->list.items[i].attr)));
		if (line.counted) {
			usp_json_set(event, "value", json_object_new_uint64(llround(line.tally->value.mean)));
			usp_json_set(event, "standard_error",
				     json_object_new_double(standard_error(&line.tally->value)));
			usp_json_set(event, "running_percent", json_object_new_double(line.running_percent));
		}
		usp_json_push(events, event);
	}
	if (counts->interval_end)
		usp_json_set(whole, "time", json_object_new_uint64(counts->interval_end * 1e9));
	usp_json_set(whole, "elapsed", json_object_new_uint64(counts->elapsed.mean * 1e9));
	usp_json_set(whole, "runs", json_object_new_uint64(counts->elapsed.count));
	usp_json_set(whole, "events", events);
	return whole;
}

enum usp_status usp_counts_write(const struct usp_counts *counts, FILE *file, struct usp_error *err)
{
	if (counts->format == USP_COUNTS_JSON) {
		USP_AUTO_JSON json_object *whole = document(counts);
		return usp_json_write(whole, !counts->interval_end, file, err);
	}
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer out = { 0 };
	if (counts->format == USP_COUNTS_TEXT)
		write_text(counts, &out);
	for (size_t i = 0; counts->format != USP_COUNTS_TEXT && i < counts->specs->list.count; i++) {
		struct line line = describe(counts, i);
		if (counts->format == USP_COUNTS_SEPARATED) {
			write_separated(counts, &line, &out);
		} else {
			USP_AUTO_JSON json_object *object = perf_object(counts, &line);
			USP_TRY(usp_json_write(object, false, file, err));
		}
	}
	return usp_buffer_flush(&out, file, err);
}
