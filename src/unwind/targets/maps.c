#include "unwind/targets/maps.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "unwind/pages.h"

enum {
	BUFFER_SIZE = 32768,  // The longest path, with every byte escaped, fits.
	PERMISSIONS_SIZE = 5, // Such as "r-xp ".
};

/** Steps over the separator too. */
static uint64_t parse_number(const char **text, unsigned base)
{
	uint64_t value = 0;
	while (**text) {
		char digit = *(*text)++;
		if (digit >= '0' && digit <= '9')
			value = value * base + (digit - '0');
		else if (digit >= 'a' && digit <= 'f')
			value = value * base + (digit - 'a' + 10);
		else
			break;
	}
	return value;
}

/** Android maps libraries straight out of their archive, where one follows another. */
static bool starts_next_library(const struct usp_maps_line *line, const struct usp_maps_line *previous)
{
	bool in_archive = previous->header_offset != 0 || usp_ends_with(line->path, ".apk") ||
			  usp_ends_with(line->path, ".zip") || usp_ends_with(line->path, ".jar");
	// Within a plain file a linker may well put code after data.
	return in_archive && (line->offset < previous->offset || (previous->writable && !line->writable));
}

/** `previous` is the last line that had a file. */
static bool parse_line(const char *text, struct usp_maps_line *previous, struct usp_maps_line *line)
{
	*line = (struct usp_maps_line){ .start = parse_number(&text, 16) };
	line->end = parse_number(&text, 16);
	if (strnlen(text, PERMISSIONS_SIZE) < PERMISSIONS_SIZE)
		return false;
	line->readable = text[0] == 'r';
	line->writable = text[1] == 'w';
	line->executable = text[2] == 'x';
	text += PERMISSIONS_SIZE;
	line->offset = parse_number(&text, 16);
	line->device = parse_number(&text, 16) << 32;
	line->device |= parse_number(&text, 16);
	line->inode = parse_number(&text, 10);
	line->path = text + strspn(text, " ");

	if (strcmp(line->path, "[vdso]") == 0)
		line->header = line->start;
	if (!line->inode || !(line->readable || line->executable))
		return true;
	bool continues = line->inode == previous->inode && line->device == previous->device && line->offset != 0 &&
			 !starts_next_library(line, previous);
	line->header = continues ? previous->header : line->start;
	line->header_offset = continues ? previous->header_offset : line->offset;
	*previous = *line;
	return true;
}

static bool scan(int fd, char *buffer, bool (*visit)(void *, const struct usp_maps_line *), void *context)
{
	struct usp_maps_line previous = { 0 }, line;
	for (size_t held = 0;;) {
		long count = USP_RETRY(syscall(SYS_read, fd, buffer + held, BUFFER_SIZE - held));
		if (count <= 0)
			return count == 0;
		char *text = buffer, *end = buffer + held + count;
		for (char *newline; (newline = memchr(text, '\n', end - text)); text = newline + 1) {
			*newline = '\0';
			if (parse_line(text, &previous, &line) && !visit(context, &line))
				return true;
		}
		held = end - text;
		memmove(buffer, text, held);
	}
}

bool usp_maps_scan(const char *path, bool (*visit)(void *context, const struct usp_maps_line *line), void *context)
{
	// The C library's open, read and close are cancellation points.
	int fd = USP_RETRY(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
	if (fd < 0)
		return false;
	char *buffer = usp_pages_alloc(BUFFER_SIZE);
	errno = ENOMEM;
	bool scanned = buffer && scan(fd, buffer, visit, context);
	usp_pages_free(buffer, BUFFER_SIZE);
	syscall(SYS_close, fd);
	return scanned;
}
