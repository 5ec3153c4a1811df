/* The keys of a report: their names, and their values in a row. */
#include <inttypes.h>
#include <strings.h>

#include "base/nearest.h"
#include "profile/report.h"

static const struct {
	const char *name, *alias;
} key_names[USP_KEY_FIELD] = {
	[USP_KEY_SYMBOL] = { "symbol", "sym" }, [USP_KEY_MODULE] = { "module", "dso" },
	[USP_KEY_SRCLINE] = { "srcline", "" },	[USP_KEY_COMM] = { "comm", "" },
	[USP_KEY_PID] = { "pid", "" },		[USP_KEY_TID] = { "tid", "" },
	[USP_KEY_CPU] = { "cpu", "" },		[USP_KEY_EVENT] = { "event", "" },
};

static struct usp_key key_named(const char *name)
{
	for (size_t kind = 0; kind < USP_KEY_FIELD; kind++)
		if (strcasecmp(name, key_names[kind].name) == 0 || strcasecmp(name, key_names[kind].alias) == 0)
			return (struct usp_key){ .kind = kind, .name = key_names[kind].name };
	return (struct usp_key){ .kind = USP_KEY_FIELD, .name = name };
}

const char *usp_key_likely_meant(const char *typed)
{
	struct usp_nearest nearest = { .typed = typed };
	for (size_t kind = 0; kind < USP_KEY_FIELD; kind++)
		usp_nearest_offer(&nearest, key_names[kind].name);
	return usp_nearest_likely(&nearest);
}

bool usp_keys_have(const struct usp_keys *keys, enum usp_key_kind kind)
{
	for (size_t i = 0; i < keys->count; i++)
		if (keys->items[i].kind == kind)
			return true;
	return false;
}

enum usp_status usp_keys_parse(const char *text, struct usp_keys *keys, struct usp_profile_options *needs,
			       struct usp_error *err)
{
	keys->count = 0;
	if ((size_t)snprintf(keys->text, sizeof(keys->text), "%s", text) >= sizeof(keys->text))
		return usp_fail(err, USP_E_INVALID, "the sort keys are past the limit of %zu characters",
				sizeof(keys->text) - 1);
	size_t fields = 0;
	for (char *rest = keys->text, *name; (name = usp_next_key_name(&rest));) {
		struct usp_key key = key_named(name);
		if (key.kind != USP_KEY_FIELD && usp_keys_have(keys, key.kind))
			continue;
		if (key.kind == USP_KEY_FIELD && fields == USP_MAX_GROUP_FIELDS)
			return usp_fail(err, USP_E_INVALID, "the limit is %d fields to sort by", USP_MAX_GROUP_FIELDS);
		if (key.kind == USP_KEY_FIELD) {
			key.field = fields++;
			needs->fields[key.field] = name;
		}
		keys->items[keys->count++] = key;
	}
	if (!keys->count)
		return usp_fail(err, USP_E_INVALID, "there is no key to sort by");
	needs->by_cpu |= usp_keys_have(keys, USP_KEY_CPU);
	needs->all_events |= usp_keys_have(keys, USP_KEY_EVENT);
	if (usp_keys_have(keys, USP_KEY_SRCLINE))
		needs->detail = USP_DETAIL_LINE;
	return USP_OK;
}

static struct usp_cell text_cell(const char *text)
{
	return (struct usp_cell){ .text = text, .brief = text };
}

static struct usp_cell id_cell(int32_t id)
{
	return (struct usp_cell){ .has_number = id != -1, .number = id };
}

/* Every sample is of some task, if only of one that is not known. perf calls that -1 too. */
static struct usp_cell task_cell(const struct usp_context *context, int32_t id)
{
	return (struct usp_cell){ .has_number = id != -1 || context->type->sampled, .number = id };
}

static struct usp_cell frame_cell(const struct usp_frame_table *table, uint32_t id, enum usp_key_kind kind)
{
	if (id == USP_NO_FRAME)
		return text_cell("[unknown]");
	const struct usp_profile_frame *frame = &table->frames.items[id];
	const struct usp_function *function = usp_frame_function(table, id);
	if (kind == USP_KEY_SYMBOL || function->marker)
		return text_cell(function->name);
	if (kind == USP_KEY_SRCLINE && frame->file)
		return (struct usp_cell){ frame->file, usp_base_name(frame->file), true, frame->line };
	if (kind == USP_KEY_SRCLINE)
		return text_cell(function->name);
	if (!function->module)
		return text_cell("[unknown]");
	return (struct usp_cell){ .text = function->module->path, .brief = function->module->name };
}

struct usp_cell usp_report_cell(const struct usp_report *report, const struct usp_row *row, const struct usp_key *key)
{
	const struct usp_context *context = &report->profile->contexts.items[row->context];
	switch (key->kind) {
	case USP_KEY_COMM:
		return text_cell(usp_context_comm(context));
	case USP_KEY_PID:
		return task_cell(context, context->pid);
	case USP_KEY_TID:
		return task_cell(context, context->tid);
	case USP_KEY_CPU:
		return id_cell(context->cpu);
	case USP_KEY_EVENT:
		return text_cell(context->type->name);
	case USP_KEY_FIELD:
		return text_cell(context->fields.values[key->field]);
	default:
		return frame_cell(&report->profile->table, row->frame, key->kind);
	}
}

void usp_cell_write(const struct usp_cell *cell, bool brief, struct usp_buffer *out)
{
	if (cell->text)
		usp_buffer_text(out, brief ? cell->brief : cell->text);
	if (cell->has_number)
		usp_buffer_printf(out, "%s%" PRId64, cell->text ? ":" : "", cell->number);
}

bool usp_report_inlined(const struct usp_report *report, const struct usp_row *row)
{
	return row->frame != USP_NO_FRAME && usp_keys_have(report->options.keys, USP_KEY_SYMBOL) &&
	       usp_frame_function(&report->profile->table, row->frame)->inlined;
}
