#include "symbols/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "symbols/jit.h"
#include "symbols/lines.h"
#include "symbols/mapping.h"
#include "symbols/symbolizer.h"

#define DELETED " (deleted)"

enum {
	MAPS_LIMIT = 256 << 20,
	VDSO_LIMIT = 1 << 20,
};

const void *usp_own_vdso(size_t *size)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	*size = header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;
	return header;
}

static bool parse_mapping(char *line, struct usp_process_mapping *out)
{
	char access[5];
	int length = 0;
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %" SCNx32 ":%" SCNx32 " %" SCNu64 " %n", &out->start,
		   &out->end, access, &out->offset, &out->major, &out->minor, &out->inode, &length) != 7)
		return false;
	out->protection = (strchr(access, 'r') ? PROT_READ : 0) | (strchr(access, 'w') ? PROT_WRITE : 0) |
			  (strchr(access, 'x') ? PROT_EXEC : 0);
	out->shared = strchr(access, 's') != NULL;
	out->path = line + length;
	out->deleted = usp_ends_with(out->path, DELETED);
	if (out->deleted)
		line[strlen(line) - strlen(DELETED)] = '\0';
	return true;
}

enum usp_status usp_process_visit_mappings(int32_t pid, usp_process_mapping_visitor *visit, void *context,
					   struct usp_error *err)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	USP_TRY(usp_file_read(path, MAPS_LIMIT, &text, err));
	for (char *rest = usp_first_line(&text), *line; (line = strsep(&rest, "\n"));) {
		struct usp_process_mapping mapping;
		if (parse_mapping(line, &mapping))
			USP_TRY(visit(context, &mapping, err));
	}
	return USP_OK;
}

struct resolver {
	struct usp_symbolizer *symbolizer;
	const struct usp_process_mapping *mapping;
	struct usp_raw_mapping raw;
	struct usp_mapping *out;
	bool out_of_memory;
};

/** Resolves the mapping to the module of this file, and takes over the handle. */
static void adopt(struct resolver *resolver, struct usp_elf *elf)
{
	struct usp_raw_mapping raw = resolver->raw;
	raw.build_id = &elf->build_id;
	resolver->out_of_memory = !usp_mapping_resolve(resolver->symbolizer, &raw, resolver->out);
	if (!resolver->out_of_memory) {
		struct usp_module_state *state = usp_state_of(resolver->out->module);
		USP_LOCK(state);
		const char *place = state->binary.path ? NULL : usp_state_note_place(state, elf->name);
		if (place)
			state->binary =
				(struct usp_found_file){ .searched = true, .path = place, .elf = USP_MOVE(elf) };
	}
	usp_elf_destroy(elf);
}

/** `vouched` says that the path leads to the mapped file, even if an overlay file system gives it another inode. */
static bool try_file(struct resolver *resolver, const char *path, bool vouched)
{
	struct usp_symbolizer *symbolizer = resolver->symbolizer;
	const struct usp_raw_mapping *raw = &resolver->raw;
	struct usp_build_id expected = raw->build_id ? *raw->build_id : (struct usp_build_id){ 0 };
	struct stat info;
	if (stat(path, &info) != 0 || !(vouched || expected.size || info.st_ino == resolver->mapping->inode))
		return false;
	uint64_t key[] = { info.st_dev, info.st_ino, info.st_mtim.tv_sec, info.st_mtim.tv_nsec,
			   usp_hash_bytes(raw->path, strlen(raw->path)) };
	uint32_t id = usp_intern(&symbolizer->process_files, key, sizeof(key));
	struct usp_module *known = usp_map_get_pointer(&symbolizer->process_modules, id);
	if (known) {
		*resolver->out =
			(struct usp_mapping){ raw->start, raw->end, raw->offset, known, raw->executable, false };
		return !expected.size || usp_build_id_equal(raw->build_id, &known->build_id);
	}
	struct usp_elf *elf;
	if (usp_elf_open(path, &expected, &elf, NULL) != USP_OK)
		return false;
	adopt(resolver, elf);
	resolver->out_of_memory = resolver->out_of_memory || id == USP_NO_ID ||
				  !usp_map_set_pointer(&symbolizer->process_modules, id, resolver->out->module);
	return true;
}

static bool open_mapped_file(struct resolver *resolver)
{
	const struct usp_process_mapping *mapping = resolver->mapping;
	int32_t pid = resolver->raw.pid;
	char rooted[PATH_MAX + 32], range[80], program[32];
	snprintf(rooted, sizeof(rooted), "/proc/%d/root%s", pid, mapping->path);
	snprintf(range, sizeof(range), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
	snprintf(program, sizeof(program), "/proc/%d/exe", pid);
	// The plain path comes first, because it outlives the process, and debug files are looked for beside it.
	return try_file(resolver, mapping->path, false) || try_file(resolver, rooted, false) ||
	       try_file(resolver, range, false) || try_file(resolver, program, false) ||
	       (!mapping->deleted && try_file(resolver, rooted, true)) ||
	       (!mapping->inode && try_file(resolver, mapping->path, true));
}

static bool copy_vdso(const struct resolver *resolver, struct usp_blob *image)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mem", resolver->raw.pid);
	USP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	uint64_t size = resolver->raw.end - resolver->raw.start;
	image->owned = fd >= 0 && size <= VDSO_LIMIT ? malloc(size) : NULL;
	image->data = image->owned;
	image->size = size;
	return image->owned && pread(fd, image->owned, size, (off_t)resolver->raw.start) == (ssize_t)size;
}

static bool open_vdso(struct resolver *resolver)
{
	USP_AUTO_DEINIT(usp_blob) struct usp_blob image = { 0 };
	if (sizeof(void *) == 8 && resolver->raw.start > UINT32_MAX)
		image.data = usp_own_vdso(&image.size);
	struct usp_elf *elf;
	if ((!image.data && !copy_vdso(resolver, &image)) ||
	    usp_elf_open_image(&image, USP_VDSO_PATH, NULL, &elf, NULL) != USP_OK)
		return false;
	adopt(resolver, elf);
	return true;
}

bool usp_process_resolve(struct usp_symbolizer *symbolizer, int32_t pid, const struct usp_process_mapping *mapping,
			 const struct usp_build_id *build_id, struct usp_mapping *out)
{
	struct resolver resolver = {
		.symbolizer = symbolizer,
		.mapping = mapping,
		.raw = { .start = mapping->start,
			 .end = mapping->end,
			 .offset = mapping->offset,
			 .path = mapping->path,
			 .build_id = build_id,
			 .pid = pid,
			 .executable = mapping->protection & PROT_EXEC },
		.out = out,
	};
	struct usp_path_class class = usp_classify_path(mapping->path, false);
	if (class.kind == USP_MODULE_ELF && !class.jit &&
	    (strcmp(mapping->path, USP_VDSO_PATH) == 0 ? open_vdso(&resolver) : open_mapped_file(&resolver)))
		return !resolver.out_of_memory;
	if (!usp_mapping_resolve(symbolizer, &resolver.raw, out))
		return false;
	struct usp_module_state *state = usp_state_of(out->module);
	USP_LOCK(state);
	if (out->module->kind == USP_MODULE_SYMBOL_MAP || usp_is_jitdump(out->module->path))
		usp_state_enter_container(state, pid);
	struct usp_module *map = usp_is_jitdump(out->module->path) ? usp_symbolizer_perf_map(symbolizer, pid) : NULL;
	if (map)
		usp_state_of(map)->jitdump = out->module;
	if (mapping->deleted && class.kind == USP_MODULE_ELF && !out->module->build_id.size) {
		state->binary.searched = true; // What now has its name is another file.
		usp_state_complain(state, "its file was deleted");
	}
	return true;
}

struct space_builder {
	struct usp_symbolizer *symbolizer;
	int32_t pid;
	struct usp_space *space;
};

static enum usp_status add_mapping(void *context, const struct usp_process_mapping *listed, struct usp_error *err)
{
	struct space_builder *builder = context;
	struct usp_mapping mapping;
	if ((listed->protection & PROT_EXEC) &&
	    (!usp_process_resolve(builder->symbolizer, builder->pid, listed, NULL, &mapping) ||
	     !usp_space_map(&builder->space, &mapping)))
		return usp_fail_nomem(err);
	return USP_OK;
}

enum usp_status usp_process_space(struct usp_symbolizer *symbolizer, int32_t pid, struct usp_space **out,
				  struct usp_error *err)
{
	struct space_builder builder = { symbolizer, pid, NULL };
	enum usp_status status = usp_process_visit_mappings(pid, add_mapping, &builder, err);
	if (status == USP_OK)
		*out = builder.space;
	else
		usp_space_unref(builder.space);
	return status;
}
