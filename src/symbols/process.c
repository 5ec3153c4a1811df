#include "symbols/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "symbols/jit.h"
#include "symbols/mapping.h"
#include "symbols/state.h"

#define DELETED " (deleted)"

static bool parse_line(char *line, struct usp_process_mapping *out)
{
	*out = (struct usp_process_mapping){ .start = strtoull(line, &line, 16) };
	if (*line != '-')
		return false;
	out->end = strtoull(line + 1, &line, 16);
	if (strnlen(line, 6) < 6)
		return false;
	out->protection =
		(line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) | (line[3] == 'x' ? PROT_EXEC : 0);
	out->shared = line[4] == 's';
	out->offset = strtoull(line + 5, &line, 16);
	out->major = strtoul(line, &line, 16);
	out->minor = strtoul(line + (*line == ':'), &line, 16);
	out->inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	out->deleted = usp_ends_with(line, DELETED);
	line[strlen(line) - (out->deleted ? strlen(DELETED) : 0)] = '\0';
	out->path = line;
	return true;
}

enum usp_status usp_process_visit_mappings(int32_t pid, usp_process_mapping_visitor *visit, void *context,
					   struct usp_error *err)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	USP_TRY(usp_file_read(path, 1 << 30, &text, err));
	char *rest = (char *)usp_buffer_string(&text);
	if (text.failed)
		return usp_fail_nomem(err);
	for (char *line; (line = strsep(&rest, "\n"));) {
		struct usp_process_mapping mapping;
		if (parse_line(line, &mapping))
			USP_TRY(visit(context, &mapping, err));
	}
	return USP_OK;
}

struct wanted {
	int32_t pid;
	const struct usp_process_mapping *mapping;
	const struct usp_module_build_id *build_id;
	struct usp_buffer image;
	int memory;
};

static bool is_wanted(const struct wanted *wanted, const struct usp_elf *elf)
{
	struct usp_module_build_id id = usp_module_id_of(&elf->build_id);
	return !wanted->build_id || usp_module_build_id_equal(wanted->build_id, &id);
}

static struct usp_elf *open_if_wanted(const struct wanted *wanted, const char *path)
{
	struct stat info;
	uint64_t inode = wanted->mapping->inode;
	if (!wanted->build_id && inode && (stat(path, &info) != 0 || info.st_ino != inode))
		return NULL;
	USP_AUTO(usp_elf) struct usp_elf *elf = NULL;
	return usp_elf_open_range(path, 0, 0, NULL, &elf, NULL) == USP_OK && is_wanted(wanted, elf) ? USP_MOVE(elf)
												    : NULL;
}

static enum usp_status copy_piece(void *context, const struct usp_process_mapping *piece,
				  struct usp_error *err USP_UNUSED)
{
	struct wanted *wanted = context;
	struct usp_buffer *image = &wanted->image;
	uint64_t size = piece->end - piece->start, end = piece->offset + size;
	if (strcmp(piece->path, wanted->mapping->path) != 0 || piece->deleted != wanted->mapping->deleted ||
	    (piece->protection & PROT_WRITE) || end > 1 << 30)
		return USP_OK;
	size_t known = image->count;
	usp_buffer_fill(image, 0, end - USP_MIN(end, known));
	uint64_t skipped =
		known > piece->offset ? USP_MIN(known - piece->offset, size) : 0; // Two segments can share a page.
	if (!image->failed &&
	    pread(wanted->memory, image->items + piece->offset + skipped, size - skipped, piece->start + skipped) < 0)
		image->count = known;
	return USP_OK;
}

/* The loaded parts of a file have its unwind tables, though not its section headers. A vdso is loaded whole. */
static struct usp_elf *copy_from_memory(struct wanted *wanted)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mem", wanted->pid);
	USP_AUTO_CLOSE int memory = wanted->memory = open(path, O_RDONLY | O_CLOEXEC);
	if (memory >= 0)
		usp_process_visit_mappings(wanted->pid, copy_piece, wanted, NULL);
	char *header = wanted->image.items;
	if (*wanted->mapping->path != '[' && !wanted->image.failed && wanted->image.count >= sizeof(Elf64_Ehdr)) {
		bool wide = header[EI_CLASS] == ELFCLASS64;
		memset(header + (wide ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff)), 0,
		       wide ? 8 : 4);
		memset(header + (wide ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum)), 0, 4);
	}
	USP_AUTO(usp_elf) struct usp_elf *elf = NULL;
	return usp_elf_open_buffer(&wanted->image, wanted->mapping->path, NULL, &elf, NULL) == USP_OK &&
			       is_wanted(wanted, elf)
		       ? USP_MOVE(elf)
		       : NULL;
}

static struct usp_elf *open_mapped_file(struct wanted *wanted, char path[PATH_MAX])
{
	const struct usp_process_mapping *mapping = wanted->mapping;
	bool checkable = wanted->build_id || mapping->inode;
	struct usp_elf *elf = NULL;
	// Under our own root first, so that debug files are then sought beside it.
	snprintf(path, PATH_MAX, "%s", mapping->path);
	if (*path == '/' && wanted->build_id && (elf = open_if_wanted(wanted, path)))
		return elf;
	snprintf(path, PATH_MAX, "/proc/%d/root%s", wanted->pid, mapping->path);
	if (*mapping->path == '/' && (elf = open_if_wanted(wanted, path)))
		return elf;
	snprintf(path, PATH_MAX, "/proc/%d/exe", wanted->pid);
	if (checkable && (elf = open_if_wanted(wanted, path)))
		return elf;
	snprintf(path, PATH_MAX, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, wanted->pid, mapping->start, mapping->end);
	if (checkable && (elf = open_if_wanted(wanted, path)))
		return elf;
	snprintf(path, PATH_MAX, "%s", mapping->path);
	return (*path == '/' ? open_if_wanted(wanted, path) : NULL) ?: copy_from_memory(wanted);
}

static int32_t inner_pid(int32_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	const char *line = usp_file_read(path, 1 << 20, &text, NULL) == USP_OK
				   ? strstr(usp_buffer_string(&text), "\nNSpid:")
				   : NULL;
	const char *last = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
	return last ? strtol(last, NULL, 10) : pid;
}

/* A container's map has the pid that the process sees, in its own /tmp. Holding that folder open outlasts the process.
 */
static void locate_symbol_map(struct usp_module_state *state, int32_t pid)
{
	char folder[48];
	snprintf(folder, sizeof(folder), "/proc/%d/root/tmp", pid);
	struct stat theirs, ours;
	if (state->source || stat(folder, &theirs) != 0)
		return;
	struct usp_arena *arena = &state->symbolizer->arena;
	if (stat("/tmp", &ours) != 0 || ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino)
		state->fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	state->source = state->fd < 0
				? usp_arena_printf(arena, "/tmp/perf-%d.map", inner_pid(pid))
				: usp_arena_printf(arena, "/proc/self/fd/%d/perf-%d.map", state->fd, inner_pid(pid));
}

/* Two files of one path and no build id are told apart by a number after the path. */
static struct usp_module *module_of_file(struct usp_symbolizer *symbolizer, const struct usp_process_mapping *mapping,
					 const struct usp_module_build_id *id)
{
	char path[PATH_MAX + 16];
	snprintf(path, sizeof(path), "%s", mapping->path);
	for (unsigned number = 2;; number++) {
		struct usp_module *module = usp_symbolizer_module(symbolizer, path, USP_MODULE_ELF, id);
		if (!module || id->size || !usp_module_state(module)->binary.sought ||
		    usp_module_state(module)->inode == mapping->inode)
			return module;
		snprintf(path, sizeof(path), "%s (%u)", mapping->path, number);
	}
}

bool usp_process_resolve(struct usp_symbolizer *symbolizer, int32_t pid, const struct usp_process_mapping *mapping,
			 const struct usp_module_build_id *build_id, struct usp_mapping *out)
{
	struct usp_raw_mapping raw = { .start = mapping->start,
				       .end = mapping->end,
				       .offset = mapping->offset,
				       .path = mapping->path,
				       .build_id = build_id,
				       .pid = pid,
				       .executable = mapping->protection & PROT_EXEC };
	struct usp_path_class class = usp_classify_path(mapping->path, false);
	char path[PATH_MAX];
	struct wanted wanted = { .pid = pid, .mapping = mapping, .build_id = build_id };
	USP_AUTO(usp_elf)
	struct usp_elf *elf = class.kind == USP_MODULE_ELF && !class.jit ? open_mapped_file(&wanted, path) : NULL;
	if (!elf) {
		// A JIT can keep its code in a memfd.
		raw.path = usp_starts_with(raw.path, "/memfd:") && !build_id ? "" : raw.path;
		if (!usp_mapping_resolve(symbolizer, &raw, out))
			return false;
		struct usp_module_state *state = usp_module_state(out->module);
		if (out->module->kind == USP_MODULE_SYMBOL_MAP)
			locate_symbol_map(state, pid);
		else if (usp_is_jitdump(mapping->path) && !state->source)
			state->source = usp_arena_printf(&symbolizer->arena, "/proc/%d/root%s", pid, mapping->path);
		else if (!build_id && mapping->inode) // What is at that path now is another file.
			state->binary.sought = true;
		return true;
	}
	struct usp_module_build_id id = usp_module_id_of(&elf->build_id);
	*out = (struct usp_mapping){ raw.start,	     raw.end, raw.offset, module_of_file(symbolizer, mapping, &id),
				     raw.executable, false };
	if (!out->module)
		return false;
	usp_module_state(out->module)->inode = mapping->inode;
	usp_module_adopt(usp_module_state(out->module), USP_MOVE(elf), path);
	return true;
}

struct building {
	struct usp_symbolizer *symbolizer;
	int32_t pid;
	struct usp_space *space;
};

static enum usp_status add_mapping(void *context, const struct usp_process_mapping *mapping, struct usp_error *err)
{
	struct building *building = context;
	struct usp_mapping resolved;
	if ((mapping->protection & PROT_EXEC) &&
	    (!usp_process_resolve(building->symbolizer, building->pid, mapping, NULL, &resolved) ||
	     !usp_space_map(&building->space, &resolved)))
		return usp_fail_nomem(err);
	return USP_OK;
}

enum usp_status usp_process_space(struct usp_symbolizer *symbolizer, int32_t pid, struct usp_space **out,
				  struct usp_error *err)
{
	struct building building = { symbolizer, pid, NULL };
	enum usp_status status = usp_process_visit_mappings(pid, add_mapping, &building, err);
	if (status == USP_OK)
		*out = building.space;
	else
		usp_space_unref(building.space);
	return status;
}
