#include "symbols/archive.h"

#include <fcntl.h>
#include <limits.h>

#include "symbols/symbolizer.h"

enum {
	TEXT_LIMIT = 1 << 30
};

/** A path from a recording must not lead out of the folder. */
static bool climbs(const char *path)
{
	return usp_starts_with(path, "../") || strstr(path, "/../") != NULL;
}

static enum usp_status write_whole(const char *path, const void *data, size_t size, struct usp_error *err)
{
	char folder[PATH_MAX], temporary[PATH_MAX + 32];
	snprintf(folder, sizeof(folder), "%.*s", (int)(strrchr(path, '/') - path), path);
	snprintf(temporary, sizeof(temporary), "%s/.unspool-%d.tmp", folder, getpid());
	USP_TRY(usp_make_folders(folder, err));
	USP_AUTO_CLOSE int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd >= 0 && usp_write_all(fd, data, size) && close(usp_move_fd(&fd)) == 0 && rename(temporary, path) == 0)
		return USP_OK;
	enum usp_status status = usp_fail_errno(err, "cannot write %s", path);
	unlink(temporary);
	return status;
}

/** USP_E_EXISTS if the name cannot be used for these bytes. */
static enum usp_status put(struct usp_archive *archive, const char *name, const void *data, size_t size,
			   struct usp_error *err)
{
	char path[PATH_MAX];
	if (climbs(name) ||
	    (size_t)snprintf(path, sizeof(path), "%s/%s", archive->folder, name + (*name == '/')) >= sizeof(path))
		return usp_fail(err, USP_E_EXISTS, "%s is no path within the folder", name);
	USP_AUTO_DEINIT(usp_mapped_file) struct usp_mapped_file earlier = { 0 };
	if (access(path, F_OK) != 0)
		USP_TRY(write_whole(path, data, size, err));
	else if (usp_file_map(path, &earlier, NULL) != USP_OK || earlier.size != size ||
		 (size && memcmp(earlier.data, data, size) != 0))
		return usp_fail(err, USP_E_EXISTS, "another file is at %s", path);
	archive->file_count++;
	archive->bytes += size;
	return USP_OK;
}

static enum usp_status put_by_build_id(struct usp_archive *archive, const struct usp_module_file *file,
				       const char *suffix, struct usp_error *err)
{
	char id_path[USP_ID_PATH_SIZE], name[2 * USP_ID_PATH_SIZE];
	snprintf(name, sizeof(name), "%s%s", usp_build_id_path(&file->build_id, id_path), suffix);
	return put(archive, name, file->data, file->size, err);
}

static enum usp_status put_text(struct usp_archive *archive, const char *name, const char *source,
				struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	USP_TRY(usp_file_read(source, TEXT_LIMIT, &text, err));
	return put(archive, name, text.items, text.count, err);
}

static enum usp_status put_debug_files(struct usp_archive *archive, struct usp_module *module, struct usp_error *err)
{
	struct usp_module_file file;
	if (usp_module_open_supplement(module, &file, NULL) == USP_OK)
		USP_TRY(put_by_build_id(archive, &file, ".debug", err));
	if (usp_module_open_debug(module, &file, NULL) != USP_OK)
		return USP_OK;
	if (file.build_id.size)
		return put_by_build_id(archive, &file, ".debug", err);
	char linked[2 * PATH_MAX]; // Where the binary's .gnu_debuglink leads.
	snprintf(linked, sizeof(linked), "%.*s.debug/%s", (int)(usp_base_name(module->path) - module->path),
		 module->path, usp_base_name(file.path));
	return put(archive, linked, file.data, file.size, err);
}

static enum usp_status put_binary(struct usp_archive *archive, struct usp_module *module, struct usp_error *err)
{
	struct usp_module_file file;
	struct usp_error missing;
	if (usp_module_open(module, &file, &missing) != USP_OK) {
		if (module->kind > USP_MODULE_KERNEL_MODULE && !module->jit) // kallsyms serves for the kernel's.
			usp_notice(&archive->notices, "left out %s", missing.message);
		return USP_OK;
	}
	const char *name = module->kind == USP_MODULE_KERNEL ? "vmlinux" : module->path;
	enum usp_status status = put(archive, name, file.data, file.size, err);
	return status == USP_E_EXISTS && module->build_id.size ? put_by_build_id(archive, &file, "", err) : status;
}

/** A mapping of an APK is told to be that of a library only with the APK at hand. */
static struct usp_module *container_of(struct usp_module_state *state)
{
	const char *separator = strstr(state->module.path, USP_ARCHIVE_SEPARATOR);
	if (!separator)
		return NULL;
	size_t length = separator - state->module.path;
	USP_FOR_EACH(other, &state->symbolizer->modules)
		if ((*other)->libraries.count && strlen((*other)->module.path) == length &&
		    memcmp((*other)->module.path, state->module.path, length) == 0)
			return &(*other)->module;
	return NULL;
}

static enum usp_status put_module(struct usp_archive *archive, struct usp_module *module, struct usp_error *err)
{
	struct usp_module_state *state = usp_state_of(module);
	if (module->kind == USP_MODULE_UNKNOWN)
		return USP_OK;
	if (module->kind == USP_MODULE_SYMBOL_MAP) {
		usp_state_symbols(state);
		return state->binary.path ? put_text(archive, module->path, state->binary.path, err) : USP_OK;
	}
	struct usp_module *container = container_of(state);
	USP_TRY(container ? usp_archive_add(archive, container, err) : put_binary(archive, module, err));
	USP_TRY(put_debug_files(archive, module, err));
	const char *kallsyms = module->kind == USP_MODULE_KERNEL ? usp_kernel_names_path(state) : NULL;
	return kallsyms ? put_text(archive, "kallsyms", kallsyms, err) : USP_OK;
}

enum usp_status usp_archive_add(struct usp_archive *archive, struct usp_module *module, struct usp_error *err)
{
	if (usp_map_get(&archive->added, module->index))
		return USP_OK;
	if (!usp_map_set(&archive->added, module->index, 1))
		return usp_fail_nomem(err);
	enum usp_status status = put_module(archive, module, err);
	if (status != USP_E_EXISTS)
		return status;
	usp_notice(&archive->notices, "left out a file of %s: %s", module->path, err->message);
	return USP_OK;
}

void usp_archive_deinit(struct usp_archive *archive)
{
	usp_map_deinit(&archive->added);
}
