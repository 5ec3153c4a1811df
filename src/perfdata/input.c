#include "perfdata/input.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

enum {
	BLOCK_SIZE = 1 << 16,
	GZIP_MAGIC = 0x1f8b,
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
	size_t length = USP_MIN(size, 8);
	file->big_endian = memcmp(bytes, "2ELIFREP", length) == 0;
	if (length == 8 && memcmp(bytes, "PERFFILE", length) == 0)
		return usp_fail(err, USP_E_UNSUPPORTED, "version 1 of perf.data, from before 2012, is not supported");
	if (!file->big_endian && memcmp(bytes, "PERFILE2", length) != 0)
		return usp_fail(err, USP_E_CORRUPT, "not a recording: it does not start as a perf.data file does");
	if (size < USP_PERF_PIPE_HEADER_SIZE)
		return usp_fail(err, USP_E_TRUNCATED, "cut short at byte %zu, within its header", size);
	file->pipe = usp_load_u64(bytes + 8, file->big_endian) == USP_PERF_PIPE_HEADER_SIZE;
	return USP_OK;
}

static enum usp_status unpack_gzip(struct usp_perfdata *file, int *fd, struct usp_error *err)
{
	USP_AUTO_CLOSE int copy = -1;
	USP_TRY(create_temporary(&copy, err));
	lseek(*fd, 0, SEEK_SET);
	gzFile packed = gzdopen(*fd, "rb");
	if (!packed)
		return usp_fail_nomem(err);
	*fd = usp_move_fd(&copy);
	char block[BLOCK_SIZE];
	enum usp_status status = USP_OK;
	for (int count; status == USP_OK && (count = gzread(packed, block, sizeof(block))) > 0;) {
		if (gztell(packed) == count) // What is no recording is not worth the disk.
			status = check_magic(file, (const uint8_t *)block, count, err);
		if (status == USP_OK && !usp_write_all(*fd, block, count))
			status = usp_fail_errno(err, "cannot make a temporary copy");
	}
	int code;
	gzerror(packed, &code);
	if (code == Z_BUF_ERROR)
		usp_perfdata_mark_cut(file, "its gzip stream ends early");
	else if (code == Z_MEM_ERROR)
		status = usp_fail_nomem(err);
	else if (status == USP_OK && code != Z_OK)
		status = usp_fail(err, USP_E_CORRUPT, "bad gzip data near byte %lld", (long long)gzoffset(packed));
	gzclose(packed);
	lseek(*fd, 0, SEEK_SET);
	return status;
}

static enum usp_status map_part(struct usp_perf_part *part, int fd, struct usp_error *err)
{
	off_t size = lseek(fd, 0, SEEK_END);
	void *data = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
	if (data == MAP_FAILED)
		return usp_fail_errno(err, "cannot map");
	part->mapping = (struct usp_mapped_file){ data, size };
	part->end = size;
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
	if (start.size >= 2 && usp_load_u16(start.bytes, true) == GZIP_MAGIC) {
		if (stream)
			USP_TRY(store_stream(&fd, &start, err));
		stream = false;
		USP_TRY(unpack_gzip(file, &fd, err));
		USP_TRY(read_start(fd, &start, err));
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
	if (!usp_starts_with(name, first) || name[strlen(first)] != '.')
		return USP_OK;
	const char *number = name + strlen(first) + 1;
	if (!*number || number[strspn(number, "0123456789")])
		return USP_OK;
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
