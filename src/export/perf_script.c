/* Each sample in the default layout of `perf script`. */
#include <inttypes.h>

#include "base/text.h"
#include "export/formats.h"
#include "profile/caveats.h"
#include "trace/selector.h"

enum {
	CACHE_BITS = 15,
	COMM_WIDTH = 16,
	WIDEST_EVENT_NAME = 64,
};

/* The text for one address. A stack is then a few copies. */
struct line {
	uint64_t variant; // The space's generation and the layout; 0 in a line that is not to be used again.
	uint64_t address;
	uint32_t text;
};

struct script {
	struct usp_buffer out, scratch;
	struct usp_interner places; // Module, addresses and layout; numbered as `texts` are.
	USP_VEC(const char *) texts;
	struct usp_arena arena;
	struct line *cache;
	struct usp_frame_table filter; // For --focus and --ignore.
	struct usp_judged judged;
	usp_id_list frames;
	int name_width;
};

static void script_deinit(struct script *script)
{
	usp_buffer_deinit(&script->out);
	usp_buffer_deinit(&script->scratch);
	usp_interner_deinit(&script->places);
	usp_vec_deinit(&script->texts);
	usp_arena_deinit(&script->arena);
	free(script->cache);
	usp_frame_table_deinit(&script->filter);
	usp_vec_deinit(&script->frames);
}

struct place {
	struct usp_module *module;
	uint64_t address, shown; // In the module, and as perf prints it.
	uint32_t past, chain;	 // `past` is 1 where the sampled address lies after the one that is looked up.
};

static void describe(struct usp_buffer *out, const struct place *place)
{
	struct usp_name names[USP_MAX_NAMES];
	names[0] = (struct usp_name){ 0 };
	size_t count = place->module ? usp_module_names(place->module, place->address, false, names) : 1;
	const struct usp_symbol *symbol = place->module ? usp_module_symbol(place->module, place->address) : NULL;
	const char *path = place->module ? place->module->path : "[unknown]";
	if (usp_module_stand_in(place->module))
		names[0].function = path;
	for (size_t i = place->chain ? 0 : count - 1; i < count; i++) {
		usp_buffer_printf(out, "%s%16" PRIx64 " ", place->chain ? "\t" : " ", place->shown);
		usp_text_printable(out, names[i].function ?: "[unknown]");
		if (symbol && names[i].function)
			usp_buffer_printf(out, "+0x%" PRIx64, place->address + place->past - symbol->address);
		usp_buffer_text(out, " (");
		usp_text_printable(out, names[i].inlined ? "inlined" : path);
		usp_buffer_text(out, place->chain ? ")\n" : ")");
	}
}

static uint32_t find_text(struct script *script, const struct usp_stack *stack, uint32_t index, bool chain)
{
	uint64_t address = usp_stack_lookup_address(stack, index);
	const struct usp_mapping *mapping = usp_space_find(usp_stack_space(stack, index), address);
	struct place place;
	memset(&place, 0, sizeof(place));
	place.shown = stack->addresses[index];
	place.past = place.shown - address;
	place.chain = chain;
	if (mapping) {
		place.module = mapping->module;
		place.address = usp_mapping_address(mapping, address);
		// In a chain perf shows an offset in the file.
		if (chain && index >= stack->kernel_count && place.module->kind != USP_MODULE_SYMBOL_MAP)
			place.shown += mapping->offset - mapping->start;
	}
	uint32_t id = usp_intern(&script->places, &place, sizeof(place));
	if (id != script->texts.count) // After a lack of memory there are places without a text.
		return id < script->texts.count ? id : USP_NO_ID;
	script->scratch.count = 0;
	describe(&script->scratch, &place);
	const char *text = usp_arena_strdup(&script->arena, usp_buffer_string(&script->scratch));
	return text && !script->scratch.failed && usp_vec_push(&script->texts, text) ? id : USP_NO_ID;
}

static void write_frame(struct script *script, const struct usp_stack *stack, uint32_t index, bool chain)
{
	struct usp_space *space = usp_stack_space(stack, index);
	uint64_t address = usp_stack_lookup_address(stack, index);
	uint64_t generation = space ? usp_space_generation(space) : 0;
	uint64_t variant = generation << 2 | (address != stack->addresses[index]) << 1 | chain;
	struct line *line = &script->cache[usp_hash_u64(address ^ variant << 40) >> (64 - CACHE_BITS)];
	if (!space || line->variant != variant || line->address != address) {
		uint32_t text = find_text(script, stack, index, chain);
		*line = (struct line){ usp_space_find(space, address) ? variant : 0, address, text };
	}
	if (line->text == USP_NO_ID)
		script->out.failed = true;
	else
		usp_buffer_text(&script->out, script->texts.items[line->text]);
}

static void write_marker(struct script *script, enum usp_marker marker)
{
	usp_buffer_printf(&script->out, "\t%16d %s ([unknown])\n", 0, usp_marker_name(marker));
}

static void write_payload(struct script *script, const struct usp_event *event, const struct usp_field *payload)
{
	struct usp_buffer *text = &script->scratch;
	text->count = 0;
	if (event->wording)
		event->wording->write(event->wording, &event->stack, text);
	for (uint32_t i = 0; !event->wording && i < payload->child_count; i++) {
		struct usp_datum field = usp_event_datum(event, &payload->children[i]);
		if (field.field->hidden)
			continue;
		usp_buffer_printf(text, "%s%s=", text->count ? " " : "", field.field->name);
		usp_datum_text(&field, text);
	}
	usp_text_printable(&script->out, usp_buffer_string(text));
}

static void write_time(struct usp_buffer *out, int64_t time)
{
	int64_t seconds = time / USP_NS_PER_S;
	int microseconds = abs((int)(time % USP_NS_PER_S / 1000));
	if (time < 0 && !seconds) // printf has no minus zero.
		usp_buffer_printf(out, "%5s.%06d: ", "-0", microseconds);
	else
		usp_buffer_printf(out, "%5" PRId64 ".%06d: ", seconds, microseconds);
}

static void write_heading(struct script *script, const struct usp_event *event, bool chain)
{
	struct usp_buffer *out = &script->out, *name = &script->scratch;
	name->count = 0;
	if (event->comm)
		usp_text_printable(name, event->comm);
	else
		usp_buffer_printf(name, ":%d", event->has & USP_HAS_TID ? event->tid : -1);
	usp_buffer_printf(out, "%*s %5d ", chain ? 0 : COMM_WIDTH, usp_buffer_string(name),
			  event->has & USP_HAS_TID ? event->tid : -1);
	if (event->has & USP_HAS_CPU)
		usp_buffer_printf(out, "[%03d] ", event->cpu);
	if (event->has & USP_HAS_TIME)
		write_time(out, event->time);
	const struct usp_field *payload = event->type->roots[USP_SCOPE_PAYLOAD];
	if ((event->has & USP_HAS_PERIOD) && (!payload || event->type->off_cpu))
		usp_buffer_printf(out, "%10" PRIu64 " ", event->period);
	name->count = 0;
	usp_text_printable(name, event->type->name);
	usp_buffer_printf(out, "%*s: ", script->name_width, usp_buffer_string(name));
	if (payload && event->values[USP_SCOPE_PAYLOAD])
		write_payload(script, event, payload);
}

static bool write_event(struct script *script, const struct usp_event *event)
{
	const struct usp_stack *stack = &event->stack;
	struct usp_verdict verdict = { .kept = true };
	if ((script->filter.focus || script->filter.ignore) &&
	    !usp_frame_table_name(&script->filter, stack, &script->frames, &verdict))
		return false;
	usp_judged_add(&script->judged, verdict, 1);
	if (!verdict.kept)
		return true;
	bool chain = stack->count > 1 || stack->return_addresses || stack->end != USP_END_UNKNOWN;
	write_heading(script, event, chain);
	usp_buffer_text(&script->out, chain ? "\n" : "");
	for (uint32_t i = 0; i < stack->count && (chain || !event->type->roots[USP_SCOPE_PAYLOAD]); i++) {
		if (stack->guess_count && usp_stack_is_guessed_at(stack, i))
			write_marker(script, USP_MARKER_GUESSED);
		write_frame(script, stack, i, chain);
	}
	if (usp_is_truncated(stack->end))
		write_marker(script, USP_MARKER_TRUNCATED);
	usp_buffer_char(&script->out, '\n');
	return !script->scratch.failed;
}

enum usp_status usp_export_perf_script(struct usp_export *job, struct usp_error *err)
{
	USP_AUTO_DEINIT(script)
	struct script script = { .cache = calloc(1 << CACHE_BITS, sizeof(struct line)),
				 .filter.symbolizer = job->symbolizer };
	if (!script.cache)
		return usp_fail_nomem(err);
	USP_TRY(usp_frame_table_filter(&script.filter, job->profile.focus, job->profile.ignore, err));
	USP_FOR_EACH(type, &usp_trace_catalog(job->trace)->event_types)
		script.name_width = USP_MAX(script.name_width, (int)strnlen((*type)->name, WIDEST_EVENT_NAME));
	const struct usp_event *event;
	enum usp_status status;
	while ((status = usp_trace_next(job->trace, &event, err)) == USP_OK && event) {
		if (!write_event(&script, event))
			return usp_fail_nomem(err);
		USP_TRY(usp_buffer_flush_if_full(&script.out, job->file, err));
	}
	usp_judged_explain(&script.judged, &script.filter, &job->notices);
	// What came before a fault in the input is written too.
	enum usp_status written = usp_buffer_flush(&script.out, job->file, status == USP_OK ? err : NULL);
	return status == USP_OK ? written : status;
}
