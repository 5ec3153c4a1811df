#include "perfdata/intake.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
	LARGEST_STEP = 1 << 20 // Memory grows as the bytes arrive.
};

enum usp_status usp_intake_read(struct usp_intake *intake, void *out, size_t size, size_t *count, struct usp_error *err)
{
	if (intake->packed)
		return usp_decompressor_read(intake->packed, out, size, count, err);
	for (*count = 0; *count < size;) {
		ssize_t got = USP_RETRY(read(intake->fd, (char *)out + *count, size - *count));
		if (got < 0)
			return usp_fail_errno(err, "cannot read");
		if (got == 0)
			break;
		*count += got;
	}
	return USP_OK;
}

enum usp_status usp_intake_look(struct usp_intake *intake, size_t size, struct usp_error *err)
{
	struct usp_buffer *start = &intake->start;
	while (start->count < size) {
		size_t wanted = USP_MIN(size - start->count, LARGEST_STEP), count;
		char *room = usp_buffer_reserve(start, wanted);
		if (!room)
			return usp_fail_nomem(err);
		USP_TRY(usp_intake_read(intake, room, wanted, &count, err));
		start->count += count;
		if (count < wanted)
			break;
	}
	return USP_OK;
}

static enum usp_status start_decompressing(struct usp_intake *intake, struct usp_error *err)
{
	const uint8_t *bytes = (const uint8_t *)intake->start.items;
	const struct usp_compression *kind = usp_compression_of(bytes, intake->start.count);
	if (!kind)
		return USP_OK;
	intake->packed = calloc(1, sizeof(*intake->packed));
	if (!intake->packed)
		return usp_fail_nomem(err);
	USP_TRY(usp_decompressor_init(intake->packed, kind, intake->fd, bytes, intake->start.count, err));
	intake->start.count = 0;
	USP_TRY(usp_intake_look(intake, USP_INTAKE_START, err));
	if (intake->start.count < USP_INTAKE_START && usp_intake_ends_early(intake))
		return usp_fail(err, USP_E_TRUNCATED, "cut short: its %s stream ends before the recording's header",
				kind->name);
	return USP_OK;
}

enum usp_status usp_intake_open(struct usp_intake *intake, const char *path, struct usp_error *err)
{
	bool from_stdin = strcmp(path, "-") == 0;
	*intake = (struct usp_intake){ .name = from_stdin ? "standard input" : path, .fd = -1 };
	if (from_stdin && isatty(STDIN_FILENO))
		return usp_fail(err, USP_E_IO, "it is a terminal, not a recording");
	intake->fd = from_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
	struct stat info;
	if (intake->fd < 0 || fstat(intake->fd, &info) != 0)
		return usp_fail_errno(err, "cannot open");
	intake->is_stream = !S_ISREG(info.st_mode) || lseek(intake->fd, 0, SEEK_CUR) != 0;
	USP_TRY(usp_intake_look(intake, USP_INTAKE_START, err));
	USP_TRY(start_decompressing(intake, err));
	return intake->start.count ? USP_OK : usp_fail(err, USP_E_TRUNCATED, "it is empty");
}

void usp_intake_deinit(struct usp_intake *intake)
{
	if (intake->packed)
		usp_decompressor_deinit(intake->packed);
	free(intake->packed);
	usp_close_slot(&intake->fd);
	usp_buffer_deinit(&intake->start);
}
