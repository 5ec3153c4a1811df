/* Reads simpleperf's features. */
#include <inttypes.h>

#include "perfdata/features.h"
#include "perfdata/features.pb-c.h"

static bool has_min_offset(const struct usp_perfdata_module *module)
{
	return module->kind == USP_PERFDATA_ELF || module->kind == USP_PERFDATA_KERNEL_MODULE;
}

static bool read_dex_offsets(struct usp_perfdata *file, struct usp_cursor *cur, struct usp_perfdata_module *module)
{
	struct usp_cursor words = usp_cursor_slice(cur, (uint64_t)usp_cursor_u32(cur) * 8);
	uint64_t *offsets = usp_arena_alloc(&file->arena, words.size / 8, sizeof(*offsets));
	while (offsets && usp_cursor_left(&words))
		offsets[module->dex_offset_count++] = usp_cursor_u64(&words);
	module->dex_offsets = offsets;
	return offsets;
}

bool usp_simpleperf_read_files(struct usp_perfdata *file, struct usp_cursor *cur)
{
	while (usp_cursor_left(cur)) {
		struct usp_cursor entry = usp_cursor_slice(cur, usp_cursor_u32(cur));
		struct usp_perfdata_module module = { .size = sizeof(module), .path = usp_cursor_string(&entry) };
		module.kind = usp_cursor_u32(&entry);
		module.min_vaddr = usp_cursor_u64(&entry);
		if (!usp_perf_read_symbols(file, &entry, usp_cursor_string, &module))
			return false;
		if (module.kind == USP_PERFDATA_DEX && !read_dex_offsets(file, &entry, &module))
			return false;
		if (has_min_offset(&module))
			module.min_offset = usp_cursor_left(&entry) ? usp_cursor_u64(&entry) : UINT64_MAX;
		cur->failed |= entry.failed || module.kind > USP_PERFDATA_UNKNOWN;
		if (!cur->failed && !usp_vec_push(&file->modules, module))
			return false;
	}
	return true;
}

/* Messages are unpacked into the file's arena, so that their text can be used where it is. */
struct message_memory {
	struct usp_arena *arena;
	bool exhausted;
};

static void *allocate(void *context, size_t size)
{
	struct message_memory *memory = context;
	void *data = usp_arena_alloc(memory->arena, size, 1);
	memory->exhausted |= !data;
	return data;
}

static void release(void *context USP_UNUSED, void *data USP_UNUSED)
{
}

/* Yields NULL, and sets cur->failed unless the cause is a lack of memory. */
static void *unpack(struct usp_perfdata *file, const ProtobufCMessageDescriptor *type, struct usp_cursor *cur,
		    uint64_t size)
{
	struct message_memory memory = { .arena = &file->arena };
	ProtobufCAllocator allocator = { allocate, release, &memory };
	const uint8_t *bytes = usp_cursor_bytes(cur, size);
	void *message = bytes ? protobuf_c_message_unpack(type, &allocator, size, bytes) : NULL;
	cur->failed |= !message && !memory.exhausted;
	return message;
}

static bool add_module(struct usp_perfdata *file, const Usp__Pb__StoredModule *stored)
{
	struct usp_perfdata_symbol *symbols = usp_arena_alloc(&file->arena, stored->n_symbols, sizeof(*symbols));
	if (!symbols)
		return false;
	for (size_t i = 0; i < stored->n_symbols; i++) {
		const Usp__Pb__Symbol *symbol = stored->symbols[i];
		symbols[i] = (struct usp_perfdata_symbol){ symbol->vaddr, symbol->length, symbol->name ?: "" };
	}
	struct usp_perfdata_module module = { .size = sizeof(module),
					      .kind = stored->kind,
					      .min_vaddr = stored->min_vaddr,
					      .path = stored->path ?: "",
					      .symbols = symbols,
					      .symbol_count = stored->n_symbols,
					      .build_id = stored->build_id };
	const Usp__Pb__MinOffset *offset = module.kind == USP_PERFDATA_ELF ? stored->elf : stored->kernel_module;
	if (has_min_offset(&module))
		module.min_offset = offset ? offset->offset : UINT64_MAX;
	if (stored->dex) {
		module.dex_offsets = stored->dex->offsets;
		module.dex_offset_count = stored->dex->n_offsets;
	}
	return usp_vec_push(&file->modules, module);
}

bool usp_simpleperf_read_files2(struct usp_perfdata *file, struct usp_cursor *cur)
{
	while (usp_cursor_left(cur)) {
		const Usp__Pb__StoredModule *stored =
			unpack(file, &usp__pb__stored_module__descriptor, cur, usp_cursor_u32(cur));
		if (!stored)
			return cur->failed;
		cur->failed |= stored->kind > USP_PERFDATA_UNKNOWN;
		if (!cur->failed && !add_module(file, stored))
			return false;
	}
	return true;
}

bool usp_simpleperf_read_meta(struct usp_perfdata *file, struct usp_cursor *cur)
{
	while (usp_cursor_left(cur)) {
		struct usp_perf_meta meta = { .key = usp_cursor_string(cur) };
		if (!*meta.key) // Padding.
			break;
		meta.value = usp_cursor_string(cur);
		file->off_cpu |= strcmp(meta.key, "trace_offcpu") == 0 && strcmp(meta.value, "true") == 0;
		if (!usp_vec_push(&file->meta, meta))
			return false;
	}
	return true;
}

bool usp_simpleperf_read_embedded_list(struct usp_perfdata *file, struct usp_cursor *cur)
{
	const Usp__Pb__EmbeddedFiles *list = unpack(file, &usp__pb__embedded_files__descriptor, cur, cur->size);
	if (!list)
		return cur->failed;
	// They count as present only once their bytes are found: a recording that was cut short may lack those.
	for (size_t i = 0; i < list->n_files; i++) {
		struct usp_perf_embedded listed = { .path = list->files[i]->path ?: "", .size = list->files[i]->size };
		if (!usp_vec_push(&file->listed, listed))
			return false;
	}
	return true;
}

bool usp_simpleperf_read_embedded_bytes(struct usp_perfdata *file, struct usp_cursor *cur)
{
	USP_FOR_EACH(listed, &file->listed) {
		listed->data = usp_cursor_bytes(cur, listed->size);
		if (listed->data && !usp_vec_push(&file->embedded, *listed))
			return false;
	}
	usp_vec_deinit(&file->listed);
	return true;
}

bool usp_simpleperf_event_name(const struct usp_perfdata *file, const struct perf_event_attr *attr,
			       struct usp_buffer *out)
{
	// Lines of "name,type,config".
	char ending[48];
	size_t ending_length = snprintf(ending, sizeof(ending), ",%u,%" PRIu64, attr->type, (uint64_t)attr->config);
	for (const char *line = usp_perfdata_meta(file, "event_type_info"); line && *line; line += *line == '\n') {
		size_t length = strcspn(line, "\n");
		if (length > ending_length && memcmp(line + length - ending_length, ending, ending_length) == 0) {
			usp_buffer_append(out, line, length - ending_length);
			return true;
		}
		line += length;
	}
	return false;
}

/* The statistics are a list of "key=number" with commas between. */
static uint64_t statistic(const char *list, const char *key)
{
	for (const char *item = list; item && *item; item += *item == ',') {
		if (usp_starts_with(item, key) && item[strlen(key)] == '=')
			return strtoull(item + strlen(key) + 1, NULL, 10);
		item += strcspn(item, ",");
	}
	return 0;
}

struct usp_simpleperf_losses usp_simpleperf_losses(const struct usp_perfdata *file)
{
	const char *list = usp_perfdata_meta(file, "record_stat");
	return (struct usp_simpleperf_losses){
		.in_kernel = statistic(list, "kernelspace_lost_records"),
		.in_recorder =
			statistic(list, "userspace_lost_samples") + statistic(list, "userspace_lost_non_samples"),
	};
}
