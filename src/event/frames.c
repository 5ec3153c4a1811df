#include "event/frames.h"

#include <stdio.h>

#include "symbols/jit.h"

enum {
	FOCUSED = 1,
	IGNORED = 2,
	MANAGED = 4
};
enum {
	CACHE_BITS = 15
};

/* One address of one module. */
union place {
	struct {
		uint32_t first; // Its one frame or, if it has more, their start in `place_frames`.
		uint16_t count, traits;
	};
	uint64_t packed; // Never 0.
};

struct usp_place_cache {
	uint64_t generation, address;
	union place place;
};

static enum usp_status compile_pattern(const char *pattern, regex_t *room, regex_t **out, struct usp_error *err)
{
	int code = pattern ? regcomp(room, pattern, REG_EXTENDED | REG_NOSUB) : 0;
	if (code) {
		char cause[128];
		regerror(code, room, cause, sizeof(cause));
		return usp_fail(err, USP_E_INVALID, "'%s' is not a regular expression: %s", pattern, cause);
	}
	*out = pattern ? room : NULL;
	return USP_OK;
}

enum usp_status usp_frame_table_filter(struct usp_frame_table *table, const char *focus, const char *ignore,
				       struct usp_error *err)
{
	USP_TRY(compile_pattern(focus, &table->patterns[0], &table->focus, err));
	return compile_pattern(ignore, &table->patterns[1], &table->ignore, err);
}

static bool matches(const regex_t *pattern, const char *name)
{
	return pattern && regexec(pattern, name, 0, NULL, 0) == 0;
}

static const char *name_for_unnamed(struct usp_frame_table *table, const struct usp_module *module)
{
	if (!module || (module->name[0] == '[' && usp_ends_with(module->name, "]")))
		return usp_intern_string(&table->strings, module ? module->name : "[unknown]");
	char name[512];
	snprintf(name, sizeof(name), "[%.500s]", module->name);
	return usp_intern_string(&table->strings, name);
}

static uint32_t intern_function(struct usp_frame_table *table, struct usp_function function)
{
	if (function.marker)
		function.name = usp_marker_name(function.marker);
	function.name = function.name ? usp_intern_string(&table->strings, function.name)
				      : name_for_unnamed(table, function.module);
	if (!function.name || !usp_vec_reserve(&table->functions, 1) || !usp_vec_reserve(&table->function_traits, 1))
		return USP_NO_ID;
	uintptr_t key[] = { (uintptr_t)function.name, (uintptr_t)function.module, function.inlined };
	uint32_t id = usp_intern(&table->function_keys, key, sizeof(key));
	if (id == table->functions.count) {
		table->functions.items[table->functions.count++] = function;
		table->function_traits.items[table->function_traits.count++] =
			(matches(table->focus, function.name) ? FOCUSED : 0) |
			(matches(table->ignore, function.name) ? IGNORED : 0) |
			(function.module && usp_module_is_managed(function.module) ? MANAGED : 0);
	}
	return id;
}

/* Most places are in a function that was seen before, and the address of its name tells which without reading it. */
static uint32_t find_function(struct usp_frame_table *table, struct usp_function function)
{
	uint64_t key = function.named ? (uintptr_t)function.name : (uintptr_t)function.module;
	uint32_t id = usp_map_get(&table->recent_functions, key) - 1;
	if (id != USP_NO_ID && table->functions.items[id].module == function.module &&
	    table->functions.items[id].inlined == function.inlined)
		return id;
	id = intern_function(table, function);
	return id != USP_NO_ID && usp_map_set(&table->recent_functions, key, id + 1) ? id : USP_NO_ID;
}

static uint32_t intern_frame(struct usp_frame_table *table, uint32_t function, uint64_t address,
			     const struct usp_name *name)
{
	struct usp_profile_frame frame = { .address = table->detail == USP_DETAIL_ADDRESS ? address : 0,
					   .function = function };
	if (table->detail != USP_DETAIL_FUNCTION && name->file) {
		frame.file = usp_intern_string(&table->strings, name->file);
		frame.line = name->line;
	}
	if (function == USP_NO_ID || !usp_vec_reserve(&table->frames, 1))
		return USP_NO_ID;
	uint32_t id = function;
	if (table->detail == USP_DETAIL_LINE) {
		uint64_t key[] = { (uintptr_t)frame.file, (uint64_t)frame.line << 32 | function };
		id = usp_intern(&table->frame_keys, key, sizeof(key));
	} else if (table->detail == USP_DETAIL_ADDRESS) {
		id = table->frames.count; // Each address is named once.
	}
	if (id == table->frames.count)
		table->frames.items[table->frames.count++] = frame;
	return id;
}

static bool name_place(struct usp_frame_table *table, const struct usp_mapping *mapping, uint64_t address, bool kernel,
		       union place *out)
{
	struct usp_module *module = mapping ? mapping->module : NULL;
	struct usp_name names[USP_MAX_NAMES];
	names[0] = (struct usp_name){ 0 };
	size_t count = module ? usp_module_names(module, address, table->detail != USP_DETAIL_FUNCTION, names) : 1;
	*out = (union place){ .first = table->place_frames.count, .count = count };
	for (size_t i = 0; i < count; i++) {
		uint32_t function =
			find_function(table, (struct usp_function){ .name = names[i].function,
								    .module = module,
								    .named = names[i].function,
								    .inlined = names[i].inlined,
								    .kernel = kernel,
								    .jit = module && (module->jit || mapping->jit),
								    .marker = usp_module_stand_in(module) });
		uint32_t frame = intern_frame(table, function, address, &names[i]);
		if (frame == USP_NO_ID || (count > 1 && !usp_vec_push(&table->place_frames, frame)))
			return false;
		out->traits |= table->function_traits.items[function];
		if (count == 1)
			out->first = frame;
	}
	return true;
}

static bool find_place(struct usp_frame_table *table, const struct usp_space *space, uint64_t address, bool kernel,
		       struct usp_place_cache *entry)
{
	const struct usp_mapping *mapping = usp_space_find(space, address);
	// A later mapping can cover an address that has none now, so that is not cached.
	*entry =
		(struct usp_place_cache){ .generation = mapping ? usp_space_generation(space) : 0, .address = address };
	size_t module = mapping && mapping->module ? mapping->module->index + 1 : 0;
	if (!usp_vec_extend_to(&table->places, module + 1))
		return false;
	uint64_t key = table->detail == USP_DETAIL_ADDRESS ? address : 0;
	if (mapping)
		key = usp_mapping_address(mapping, address);
	entry->place.packed = usp_map_get(&table->places.items[module], key);
	return entry->place.packed || (name_place(table, mapping, key, kernel, &entry->place) &&
				       usp_map_set(&table->places.items[module], key, entry->place.packed));
}

static bool hide_runtime_frames(struct usp_frame_table *table, usp_id_list *frames)
{
	table->art_frames.count = 0;
	USP_FOR_EACH(frame, frames) {
		const struct usp_function *function = usp_frame_function(table, *frame);
		if (!usp_vec_push(
			    &table->art_frames,
			    (struct usp_art_frame){ function->module, function->named ? function->name : NULL, false }))
			return false;
	}
	usp_art_hide_frames(table->symbolizer, table->art_frames.items, frames->count);
	size_t kept = 0;
	for (size_t i = 0; i < frames->count; i++)
		if (!table->art_frames.items[i].hidden)
			frames->items[kept++] = frames->items[i];
	frames->count = kept;
	return true;
}

static bool add_marker(struct usp_frame_table *table, enum usp_marker marker, usp_id_list *out, unsigned *traits)
{
	if (!table->marker_frames[marker]) {
		uint32_t function = intern_function(table, (struct usp_function){ .marker = marker });
		uint32_t frame = intern_frame(table, function, 0, &(struct usp_name){ 0 });
		if (frame == USP_NO_ID)
			return false;
		table->marker_frames[marker] = frame + 1;
	}
	uint32_t frame = table->marker_frames[marker] - 1;
	*traits |= table->function_traits.items[table->frames.items[frame].function];
	return usp_vec_push(out, frame);
}

static struct usp_verdict judge(const struct usp_frame_table *table, const struct usp_stack *stack, unsigned traits)
{
	if (traits & IGNORED)
		return (struct usp_verdict){ .kept = false };
	bool in_focus = !table->focus || (traits & FOCUSED);
	bool more_frames_matter = table->ignore || !in_focus;
	bool lacks_frames = usp_is_truncated(stack->end) || stack->guess_count || usp_stack_stand_in(stack);
	return (struct usp_verdict){ .kept = in_focus, .doubtful = more_frames_matter && lacks_frames };
}

bool usp_frame_table_name(struct usp_frame_table *table, const struct usp_stack *stack, usp_id_list *out,
			  struct usp_verdict *verdict)
{
	table->cache = table->cache ?: calloc(1 << CACHE_BITS, sizeof(*table->cache));
	out->count = 0;
	if (!table->cache)
		return false;
	uint64_t generations[] = { stack->space ? usp_space_generation(stack->space) : UINT64_MAX,
				   stack->kernel_space ? usp_space_generation(stack->kernel_space) : UINT64_MAX };
	unsigned traits = 0;
	for (uint32_t i = 0; i < stack->count; i++) {
		if (USP_UNLIKELY(stack->guess_count) && usp_stack_is_guessed_at(stack, i) &&
		    !add_marker(table, USP_MARKER_GUESSED, out, &traits))
			return false;
		bool kernel = i < stack->kernel_count;
		uint64_t address = usp_stack_lookup_address(stack, i), generation = generations[kernel];
		uint64_t hash = (address + (generation << 20)) * UINT64_C(0x9e3779b97f4a7c15);
		struct usp_place_cache *entry = &table->cache[hash >> (64 - CACHE_BITS)];
		if (USP_UNLIKELY(entry->address != address || entry->generation != generation) &&
		    !find_place(table, usp_stack_space(stack, i), address, kernel, entry))
			return false;
		union place place = entry->place;
		if (!usp_vec_reserve(out, place.count))
			return false;
		if (place.count == 1)
			out->items[out->count] = place.first;
		else
			memcpy(out->items + out->count, table->place_frames.items + place.first,
			       place.count * sizeof(uint32_t));
		out->count += place.count;
		traits |= place.traits;
	}
	if (usp_is_truncated(stack->end) && !add_marker(table, USP_MARKER_TRUNCATED, out, &traits))
		return false;
	*verdict = judge(table, stack, traits);
	return !(traits & MANAGED) || hide_runtime_frames(table, out);
}

void usp_frame_table_follow_maps(struct usp_frame_table *table)
{
	struct usp_module *module;
	for (size_t i = 0; (module = usp_symbolizer_module_at(table->symbolizer, i)); i++) {
		if (!usp_module_follow_map(module) || i + 1 >= table->places.count)
			continue;
		usp_map_deinit(&table->places.items[i + 1]);
		free(USP_MOVE(table->cache));
	}
}

void usp_frame_table_deinit(struct usp_frame_table *table)
{
	if (table->focus)
		regfree(table->focus);
	if (table->ignore)
		regfree(table->ignore);
	usp_vec_deinit(&table->functions);
	usp_vec_deinit(&table->frames);
	usp_interner_deinit(&table->strings);
	usp_interner_deinit(&table->function_keys);
	usp_interner_deinit(&table->frame_keys);
	usp_map_deinit(&table->recent_functions);
	usp_vec_deinit(&table->function_traits);
	USP_FOR_EACH(places, &table->places)
		usp_map_deinit(places);
	usp_vec_deinit(&table->places);
	usp_vec_deinit(&table->place_frames);
	usp_vec_deinit(&table->art_frames);
	free(table->cache);
}
