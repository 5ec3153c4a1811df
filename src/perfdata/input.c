#include "perfdata/input.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "perfdata/compression.h"

enum {
	BLOCK_SIZE = 1 << 16,
	MAGIC_SIZE = 8,
};

struct start {
	uint8_t bytes[USP_PERF_PIPE_HEADER_SIZE];
	size_t size;
};

static enum usp_status read_start(int fd, struct start *start, struct usp_error *err)
{
	start->size = 0;
	for (ssize_t count = 1; count && start->size < sizeof(start->bytes); start->size += count) {
		count = USP_RETRY(read(fd, start->bytes + start->size, sizeof(start->bytes) - start->size));
		if (count < 0)
			return usp_fail_errno(err, "cannot read");
	}
	return USP_OK;
}

static enum usp_status create_temporary(int *fd, struct usp_error *err)
{
	const char *folder = secure_getenv("TMPDIR") ?: P_tmpdir;
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer path = { 0 };
	usp_buffer_printf(&path, "%s/unspool-XXXXXX", folder);
	if (path.failed)
		return usp_fail_nomem(err);
	*fd = mkostemp(path.items, O_CLOEXEC);
	if (*fd < 0)
		return usp_fail_errno(err, "cannot make a temporary copy in %s", folder);
	unlink(path.items);
	return USP_OK;
}

static void replace_fd(int *fd, int *with)
{
	close(*fd);
	*fd = usp_move_fd(with);
}

/* File mode keeps its names after its records, so one that arrives on a pipe has to be stored first. */
static enum usp_status store_stream(int *fd, const struct start *start, struct usp_error *err)
{
	USP_AUTO_CLOSE int copy = -1;
	USP_TRY(create_temporary(&copy, err));
	char block[BLOCK_SIZE];
	memcpy(block, start->bytes, start->size);
	for (ssize_t count = start->size; count; count = USP_RETRY(read(*fd, block, sizeof(block))))
		if (count < 0 || !usp_write_all(copy, block, count))
			return usp_fail_errno(err, "cannot make a temporary copy");
	replace_fd(fd, &copy);
	return USP_OK;
}

static enum usp_status check_magic(struct usp_perfdata *file, const uint8_t *bytes, size_t size, struct usp_error *err)
{
	if (size == 0)
		return usp_fail(err, USP_E_TRUNCATED, "it is empty");
	size_t length = USP_MIN(size, MAGIC_SIZE);
	file->big_endian = memcmp(bytes, "2ELIFREP", length) == 0;
	if (length == MAGIC_SIZE && memcmp(bytes, "PERFFILE", length) == 0)
		return usp_fail(err, USP_E_UNSUPPORTED, "version 1 of perf.data, from before 2012, is not supported");
	if (!file->big_endian && memcmp(bytes, "PERFILE2", length) != 0)
		return usp_fail(err, USP_E_CORRUPT, "not a recording: it does not start as a perf.data file does");
	if (size < USP_PERF_PIPE_HEADER_SIZE)
		return usp_fail(err, USP_E_TRUNCATED, "cut short at byte %zu, within its header", size);
	file->pipe = usp_load_u64(bytes + 8, file->big_endian) == USP_PERF_PIPE_HEADER_SIZE;
	return USP_OK;
}

/* Replaces the descriptor with that of a decompressed copy, and `start` with the copy's. */
static enum usp_status store_unpacked(struct usp_perfdata *file, const struct usp_compression *kind, int *fd,
				      struct start *start, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_decompressor) struct usp_decompressor packed = { 0 };
	USP_TRY(usp_decompressor_init(&packed, kind, *fd, start->bytes, start->size, err));
	USP_TRY(usp_decompressor_read(&packed, start->bytes, sizeof(start->bytes), &start->size, err));
	if (start->size < sizeof(start->bytes) && !packed.flow.at_stream_end)
		return usp_fail(err, USP_E_TRUNCATED, "cut short: its %s stream ends before the recording's header",
				kind->name);
	USP_TRY(check_magic(file, start->bytes, start->size, err)); // What is no recording is not worth the disk.

	USP_AUTO_CLOSE int copy = -1;
	USP_TRY(create_temporary(&copy, err));
	uint8_t block[BLOCK_SIZE];
	memcpy(block, start->bytes, start->size);
	for (size_t count = start->size; count;) {
		if (!usp_write_all(copy, block, count))
			return usp_fail_errno(err, "cannot make a temporary copy");
		USP_TRY(usp_decompressor_read(&packed, block, sizeof(block), &count, err));
	}
	if (packed.stray_bytes)
		usp_perfdata_mark_cut(file, "what follows its %s stream cannot be read", kind->name);
	else if (!packed.flow.at_stream_end)
		usp_perfdata_mark_cut(file, "its %s stream ends early", kind->name);
	replace_fd(fd, &copy);
	return USP_OK;
}

static bool is_any_magic(const struct start *start)
{
	static const char *const magics[] = { "PERFILE2", "2ELIFREP", "PERFFILE", "ELIFFREP" };
	for (size_t i = 0; i < USP_COUNT(magics) && start->size >= MAGIC_SIZE; i++)
		if (memcmp(start->bytes, magics[i], MAGIC_SIZE) == 0)
			return true;
	return false;
}

static bool file_holds_recording(const char *path)
{
	USP_AUTO_CLOSE int fd = -1;
	struct start start;
	if (usp_file_open(path, &fd, NULL, NULL) != USP_OK || read_start(fd, &start, NULL) != USP_OK)
		return false;
	const struct usp_compression *kind = usp_compression_of(start.bytes, start.size);
	if (!kind)
		return is_any_magic(&start);
	USP_AUTO_DEINIT(usp_decompressor) struct usp_decompressor packed = { 0 };
	enum usp_status status = usp_decompressor_init(&packed, kind, fd, start.bytes, start.size, NULL);
	if (status == USP_OK)
		status = usp_decompressor_read(&packed, start.bytes, MAGIC_SIZE, &start.size, NULL);
	if (status == USP_OK)
		return is_any_magic(&start);
	return status != USP_E_CORRUPT; // What is sound but cannot be looked into may be one.
}

static bool is_part_name(const char *name, const char *first)
{
	if (!usp_starts_with(name, first) || name[strlen(first)] != '.')
		return false;
	const char *number = name + strlen(first) + 1;
	return *number && !number[strspn(number, "0123456789")];
}

bool usp_perf_holds_recording(const char *path)
{
	struct stat info;
	if (stat(path, &info) != 0)
		return false;
	char first[PATH_MAX + sizeof("/data")];
	if (S_ISDIR(info.st_mode)) {
		snprintf(first, sizeof(first), "%s/data", path);
		return file_holds_recording(first);
	}
	if (file_holds_recording(path))
		return true;
	// A part has no header of its own.
	if (!realpath(path, first) || !is_part_name(usp_base_name(first), "data"))
		return false;
	*strrchr(first, '.') = '\0';
	return file_holds_recording(first);
}

static enum usp_status map_part(struct usp_perf_part *part, int fd, struct usp_error *err)
{
	USP_TRY(usp_file_map_fd(fd, part->path, &part->mapping, err));
	part->end = part->mapping.size;
	return USP_OK;
}

enum usp_status usp_perf_input_open(struct usp_perfdata *file, bool from_stdin, struct usp_error *err)
{
	if (from_stdin && isatty(STDIN_FILENO))
		return usp_fail(err, USP_E_IO, "it is a terminal, not a recording");
	USP_AUTO_CLOSE int fd =
		from_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(file->path, O_RDONLY | O_CLOEXEC);
	struct stat info;
	if (fd < 0 || fstat(fd, &info) != 0)
		return usp_fail_errno(err, "cannot open");
	bool stream = !S_ISREG(info.st_mode) || lseek(fd, 0, SEEK_CUR) != 0;
	struct start start;
	USP_TRY(read_start(fd, &start, err));
	const struct usp_compression *compression = usp_compression_of(start.bytes, start.size);
	if (compression) {
		USP_TRY(store_unpacked(file, compression, &fd, &start, err));
		stream = false;
	}
	USP_TRY(check_magic(file, start.bytes, start.size, err));

	struct usp_perf_part *part = &file->parts.items[0];
	part->start = USP_PERF_PIPE_HEADER_SIZE;
	if (stream && file->pipe) {
		part->fd = usp_move_fd(&fd);
		return USP_OK;
	}
	if (stream)
		USP_TRY(store_stream(&fd, &start, err));
	return map_part(part, fd, err);
}

/* Skips a name that is not that of a part. Parts come in the order of their numbers. */
static enum usp_status add_part(struct usp_perfdata *file, const char *name, struct usp_error *err)
{
	const char *first = usp_base_name(file->path);
	if (!is_part_name(name, first))
		return USP_OK;
	const char *number = name + strlen(first) + 1;
	size_t expected = file->parts.count - 1;
	if (strtoull(number, NULL, 10) != expected)
		usp_perfdata_mark_cut(file, "some of its records are in %s.%zu, which is missing", first, expected);
	struct usp_perf_part part = { .path = usp_arena_printf(&file->arena, "%s.%s", file->path, number), .fd = -1 };
	if (!part.path || !usp_vec_reserve(&file->parts, 1))
		return usp_fail_nomem(err);
	USP_TRY(usp_file_map(part.path, &part.mapping, err));
	part.end = part.mapping.size;
	file->parts.items[file->parts.count++] = part;
	return USP_OK;
}

enum usp_status usp_perf_input_add_parts(struct usp_perfdata *file, struct usp_error *err)
{
	const char *first = usp_base_name(file->path);
	const char *folder = usp_arena_printf(&file->arena, "%.*s.", (int)(first - file->path), file->path);
	if (!folder)
		return usp_fail_nomem(err);
	USP_AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, versionsort);
	if (count < 0)
		return usp_fail_errno(err, "cannot list its folder");
	enum usp_status status = USP_OK;
	for (int i = 0; i < count; i++) {
		if (status == USP_OK)
			status = add_part(file, entries[i]->d_name, err);
		free(entries[i]);
	}
	if (file->parts.count == 1)
		usp_perfdata_mark_cut(file, "its records are in %s.0, which is missing", first);
	return status;
}
