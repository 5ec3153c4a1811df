#include "record/tracker.h"

#include <limits.h>
#include <sys/mman.h>

#include "record/memory_image.h"
#include "record/system.h"
#include "symbols/files.h"
#include "symbols/jit.h"
#include "symbols/kernel.h"
#include "symbols/mapping.h"
#include "symbols/process.h"

enum usp_status usp_tracker_init(struct usp_tracker *tracker, const struct usp_notices *notices, struct usp_error *err)
{
	*tracker = (struct usp_tracker){ 0 };
	struct usp_symbolizer_options options = { .no_inline = true, .no_download = true, .notices = *notices };
	USP_TRY(usp_symbolizer_create(&options, &tracker->symbolizer, err));
	usp_symbolizer_set_live(tracker->symbolizer);
	tracker->tasks.machine = usp_machine_create(tracker->symbolizer);
	return tracker->tasks.machine ? USP_OK : usp_fail_nomem(err);
}

void usp_tracker_deinit(struct usp_tracker *tracker)
{
	usp_perf_tasks_deinit(&tracker->tasks);
	usp_symbolizer_destroy(tracker->symbolizer);
	usp_map_deinit(&tracker->threads);
	usp_interner_deinit(&tracker->file_keys);
	usp_vec_deinit(&tracker->files);
	usp_buffer_deinit(&tracker->key);
}

static bool resolve_kernel(struct usp_tracker *tracker, const struct usp_perf_map *map, struct usp_mapping *out)
{
	char name[80];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(map->path + 1, "]"), map->path + 1);
	struct usp_build_id id;
	bool has_id = usp_kernel_build_id(usp_starts_with(map->path, USP_KERNEL_PATH) ? NULL : name, &id);
	struct usp_raw_mapping raw = { .start = map->start,
				       .end = map->start + map->length,
				       .offset = map->offset,
				       .path = map->path,
				       .build_id = has_id ? &id : NULL,
				       .pid = USP_KERNEL_PID,
				       .kernel = true,
				       .executable = true };
	return usp_mapping_resolve(tracker->symbolizer, &raw, out);
}

/* Only a file with a build id, which keeps it apart from others of its path, and proves that it is still the one. */
static bool resolve_from_memory(struct usp_tracker *tracker, int32_t tid, const char *path, struct usp_mapping *out)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer image = { 0 };
	struct usp_build_id id = { 0 };
	struct usp_elf *elf;
	if (!usp_memory_image_read(tid, out->start, &image) ||
	    usp_elf_open_memory(image.items, image.count, &out->module->build_id, &elf, NULL) != USP_OK)
		return true;
	usp_elf_build_id(elf, &id, NULL);
	usp_elf_destroy(elf);
	struct usp_raw_mapping raw = { out->start, out->end, out->offset, path, &id, tid, .executable = true };
	return !id.size || (usp_mapping_resolve(tracker->symbolizer, &raw, out) &&
			    usp_module_use_memory(out->module, image.items, image.count, true, NULL) != USP_E_NOMEM);
}

static bool resolve_user(struct usp_tracker *tracker, const struct usp_perf_map *map, struct usp_mapping *out)
{
	bool deleted = usp_ends_with(map->path, USP_DELETED_SUFFIX);
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%.*s", (int)(strlen(map->path) - (deleted ? strlen(USP_DELETED_SUFFIX) : 0)),
		 map->path);
	struct usp_process_mapping mapping = { .start = map->start,
					       .end = map->start + map->length,
					       .offset = map->offset,
					       .inode = map->inode,
					       .major = map->device >> 32,
					       .minor = map->device & UINT32_MAX,
					       .protection = map->protection,
					       .shared = map->flags & MAP_SHARED,
					       .deleted = deleted,
					       .path = strcmp(path, USP_ANONYMOUS_PATH) == 0 ? "" : path };
	struct usp_build_id id = { .size = map->build_id_size };
	memcpy(id.bytes, map->build_id, id.size);
	// What a JIT compiler writes is named after the process, so only that needs the process's own id.
	bool is_file = (map->inode || id.size || strcmp(path, USP_VDSO_PATH) == 0) && !usp_is_jitdump(path) &&
		       usp_classify_path(path, false).kind == USP_MODULE_ELF;
	int32_t task = is_file ? usp_living_thread(map->pid) : map->pid;
	if (!usp_process_resolve(tracker->symbolizer, task, &mapping, id.size ? &id : NULL, out))
		return false;
	struct usp_module_file file;
	bool lost =
		is_file && out->module->kind == USP_MODULE_ELF && usp_module_open(out->module, &file, NULL) != USP_OK;
	return !lost || resolve_from_memory(tracker, task, path, out);
}

bool usp_tracker_resolve(struct usp_tracker *tracker, const struct usp_perf_map *map, struct usp_mapping *out)
{
	if (map->kernel)
		return resolve_kernel(tracker, map, out);
	bool vdso = strcmp(map->path, USP_VDSO_PATH) == 0;
	if (!vdso && !map->inode && !map->build_id_size)
		return resolve_user(tracker, map, out);

	// A vdso has no identity, but the kernel has one for each width of process, and a 32-bit one lies low.
	struct usp_buffer *key = &tracker->key;
	key->count = 0;
	uint64_t identity[] = { map->device, map->inode, map->generation,
				vdso ? map->start > UINT32_MAX : map->offset };
	usp_buffer_append(key, identity, sizeof(identity));
	usp_buffer_append(key, map->build_id, map->build_id_size);
	usp_buffer_text(key, map->path);
	uint32_t id = key->failed ? USP_NO_ID : usp_intern(&tracker->file_keys, key->items, key->count);
	if (id == USP_NO_ID || !usp_vec_extend_to(&tracker->files, id + 1))
		return false;
	struct usp_mapping *known = &tracker->files.items[id];
	if (!known->module && !resolve_user(tracker, map, known))
		return false;
	*out = *known;
	out->start = map->start;
	out->end = map->start + map->length;
	return true;
}

bool usp_tracker_apply(struct usp_tracker *tracker, const struct usp_perf_record *record)
{
	struct usp_perf_task task = usp_perf_task_parse(record);
	uint64_t value = record->type == PERF_RECORD_EXIT ? 0 : (uint32_t)task.pid + UINT64_C(1);
	return usp_map_set(&tracker->threads, task.tid, value) && usp_perf_tasks_apply(&tracker->tasks, record);
}

struct usp_perf_map usp_tracker_describe(int32_t pid, const struct usp_mapping *mapping)
{
	const struct usp_module *module = mapping->module;
	struct usp_perf_map map = { .pid = pid,
				    .tid = pid == USP_KERNEL_PID ? 0 : pid,
				    .start = mapping->start,
				    .length = mapping->end - mapping->start,
				    .offset = mapping->offset,
				    .build_id_size = USP_MIN(module->build_id.size, sizeof(map.build_id)),
				    .protection = PROT_READ | PROT_EXEC,
				    .flags = MAP_PRIVATE,
				    .kernel = pid == USP_KERNEL_PID,
				    .path = module->kind == USP_MODULE_SYMBOL_MAP ? USP_ANONYMOUS_PATH : module->path };
	memcpy(map.build_id, module->build_id.bytes, map.build_id_size);
	return map;
}
