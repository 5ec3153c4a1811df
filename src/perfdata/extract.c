#include "perfdata/extract.h"

#include <fcntl.h>

static void append_confined(struct usp_buffer *out, const char *path)
{
	size_t start = out->count;
	for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
		size_t length = strcspn(path, "/");
		usp_buffer_char(out, '/');
		if (strspn(path, ".") == length)
			usp_buffer_fill(out, '_', length);
		else
			usp_buffer_append(out, path, length);
		path += length;
	}
	usp_buffer_text(out, out->count == start ? "/_" : "");
}

static bool holds(const char *path, const struct usp_perf_embedded *embedded)
{
	USP_AUTO_DEINIT(usp_mapped_file) struct usp_mapped_file there = { 0 };
	return usp_file_map(path, &there, NULL) == USP_OK && there.size == embedded->size &&
	       (!there.size || memcmp(there.data, embedded->data, there.size) == 0);
}

static enum usp_status extract(const struct usp_perf_embedded *embedded, const char *folder, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer path = { 0 };
	usp_buffer_text(&path, folder);
	append_confined(&path, embedded->path);
	char *slash = strrchr(usp_buffer_string(&path), '/');
	if (!slash)
		return usp_fail_nomem(err);
	*slash = '\0';
	USP_TRY(usp_make_folders(path.items, err));
	*slash = '/';
	for (size_t length = path.count, copy = 2; !holds(usp_buffer_string(&path), embedded); copy++) {
		USP_AUTO_CLOSE int fd = open(usp_buffer_string(&path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd >= 0 && usp_write_all(fd, embedded->data, embedded->size))
			return USP_OK;
		if (fd >= 0 || errno != EEXIST) {
			enum usp_status status = usp_fail_errno(err, "cannot write %s", usp_buffer_string(&path));
			if (fd >= 0)
				unlink(path.items);
			return status;
		}
		path.count = length;
		usp_buffer_printf(&path, ".%zu", copy);
	}
	return USP_OK;
}

enum usp_status usp_perfdata_extract(const struct usp_perfdata *file, const char *folder, struct usp_error *err)
{
	if (!*folder)
		return usp_fail(err, USP_E_INVALID, "the folder to extract to has no name");
	USP_FOR_EACH(embedded, &file->embedded)
		USP_TRY(extract(embedded, folder, err));
	return USP_OK;
}
