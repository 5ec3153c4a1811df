/* Tables that the loader does not map: .debug_frame, and the .eh_frame of a static program, which has no header. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "unwind/pages.h"
#include "unwind/targets/local.h"
#include "unwind/targets/maps.h"

struct file {
	struct file *next;
	uint64_t device, inode, offset;	       // An APK holds several libraries.
	_Alignas(8) _Atomic uint64_t identity; // Of the image that it last served.
	bool useful;
	struct usp_unwind_table table;
};

static _Atomic(struct file *) files;

struct search {
	const struct usp_image *loaded;
	struct file *found;
};

static bool is_file_of(const struct usp_image *file, const struct usp_image *loaded)
{
	struct usp_span id = usp_image_build_id(file), loaded_id = usp_image_build_id(loaded);
	size_t header_size = sizeof(Elf32_Ehdr);
	return memcmp(file->data, loaded->data, header_size) == 0 && id.size == loaded_id.size &&
	       (!id.size || memcmp(id.data, loaded_id.data, id.size) == 0);
}

/** False if the path is not that of the image. */
static bool open_file(struct file *file, const char *path, uint64_t offset, const struct usp_image *loaded)
{
	int fd = USP_RETRY(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
	if (fd < 0)
		return false;
	struct stat info;
	bool regular = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && (uint64_t)info.st_size > offset;
	size_t size = regular ? info.st_size - offset : 0;
	void *data = regular ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, offset) : MAP_FAILED;
	syscall(SYS_close, fd);
	if (data == MAP_FAILED)
		return false;

	struct usp_image image;
	bool matches = usp_image_init(&image, data, size) && is_file_of(&image, loaded);
	if (matches) {
		usp_unwind_table_init(&file->table, &image);
		file->useful = file->table.debug_frame.cfi.frames.size ||
			       (file->table.eh_frame.cfi.frames.size && !file->table.eh_frame.cfi.search.size);
	}
	if (!file->useful)
		usp_pages_free(data, size);
	return matches;
}

static struct file *add_file(const struct usp_maps_line *line, const struct usp_image *loaded)
{
	struct file *file = usp_pages_alloc(sizeof(*file));
	if (!file)
		return NULL;
	file->device = line->device;
	file->inode = line->inode;
	file->offset = line->offset;
	if (line->inode && !open_file(file, line->path, line->offset, loaded))
		open_file(file, "/proc/self/exe", 0, loaded); // The program may have been deleted.
	while (!atomic_compare_exchange_weak(&files, &file->next, file))
		;
	return file;
}

static bool visit_line(void *context, const struct usp_maps_line *line)
{
	struct search *search = context;
	if (line->end <= (uintptr_t)search->loaded->data)
		return true;
	struct file *file = files;
	while (file && (file->device != line->device || file->inode != line->inode || file->offset != line->offset))
		file = file->next;
	search->found = file ? file : add_file(line, search->loaded);
	return false;
}

struct usp_unwind_table *usp_local_file_table(const struct usp_image *image, uint64_t identity)
{
	struct search search = { image, identity ? files : NULL };
	while (search.found && search.found->identity != identity)
		search.found = search.found->next;
	if (!search.found) {
		int saved = errno;
		usp_maps_scan("/proc/self/maps", visit_line, &search);
		errno = saved;
		if (search.found)
			search.found->identity = identity;
	}
	return search.found && search.found->useful ? &search.found->table : NULL;
}
