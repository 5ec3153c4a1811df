#include "tracer/folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "tracer/memory.h"

static int origin_of(const struct usp_folder *folder)
{
	return usp_tracer_origin(folder->among_workers);
}

/* "PARENT/NAME-PID", and after an exec or a restart "PARENT/NAME-PID.2". */
static bool make_folder(struct usp_folder *folder)
{
	char name[64] = "", *path = folder->scratch.path;
	prctl(PR_GET_NAME, name);
	for (char *c = name; *c; c++)
		if (*c == '/' || (unsigned char)*c <= ' ' || (*c == '.' && c == name))
			*c = '_';
	stpcpy(name + strlen(name), "-");
	if (!usp_tracer_path(path, "", name, folder->pid))
		return false;
	char *end = stpcpy(name, path + strlen("/"));
	const char *parent = folder->among_workers ? "." : folder->session->parent;
	for (uint32_t attempt = 1; usp_tracer_path(folder->path, parent, name, attempt > 1 ? attempt : 0); attempt++) {
		if (mkdirat(origin_of(folder), folder->path, 0777) == 0)
			return true;
		if (errno != EEXIST)
			return false;
		stpcpy(end, ".");
	}
	return false;
}

static bool put_text(int fd, const char *text)
{
	return usp_write_all(fd, text, strlen(text));
}

/* It gets its name once it is whole. Readers pass over hidden files. */
static bool write_preamble(struct usp_folder *folder)
{
	static const char end[] = "};\n";
	const char *preamble = folder->session->preamble;
	folder->metadata_size = strlen(preamble) + strlen(end);
	USP_AUTO_CLOSE int parent = openat(origin_of(folder), folder->path, O_PATH | O_CLOEXEC);
	USP_AUTO_CLOSE int fd = openat(parent, ".metadata", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd >= 0 && usp_tracer_may_grow_to(folder->metadata_size) && put_text(fd, preamble) && put_text(fd, end) &&
	    renameat(parent, ".metadata", parent, "metadata") == 0)
		return true;
	int saved = errno;
	unlinkat(parent, ".metadata", 0);
	errno = saved;
	return false;
}

static bool start_counting_losses(struct usp_folder *folder)
{
	struct usp_packets *packets = &folder->scratch;
	packets->folder = folder->path;
	packets->among_workers = folder->among_workers;
	packets->number = ++folder->last_file;
	packets->time = usp_now();
	return (folder->losses = usp_packets_create_loss_counter(packets));
}

struct usp_folder *usp_folder_create(const struct usp_session *session, uint32_t serial, bool among_workers)
{
	struct usp_folder *folder = usp_map_zeros(sizeof(*folder));
	if (!folder)
		return NULL;
	folder->session = session;
	folder->serial = serial;
	folder->pid = getpid();
	folder->among_workers = among_workers;
	folder->ring.size = session->ring_size;
	folder->ring.last_file = &folder->last_file;
	bool made = make_folder(folder);
	if (made && write_preamble(folder) && start_counting_losses(folder))
		return folder;
	int saved = errno;
	if (made && usp_tracer_path(folder->scratch.path, folder->path, "metadata", 0)) {
		unlinkat(origin_of(folder), folder->scratch.path, 0);
		unlinkat(origin_of(folder), folder->path, AT_REMOVEDIR);
	}
	munmap(folder, sizeof(*folder));
	errno = saved;
	return NULL;
}

static bool put_blanks(int fd, size_t count)
{
	char blanks[256];
	memset(blanks, '\n', sizeof(blanks));
	for (size_t part; (part = USP_MIN(count, sizeof(blanks))); count -= part)
		if (!usp_write_all(fd, blanks, part))
			return false;
	return true;
}

static bool put_on_one_line(int fd, const char *text)
{
	while (*text) {
		size_t length = strcspn(text, "\n");
		if (!usp_write_all(fd, text, length))
			return false;
		text += length + (text[length] != '\0');
	}
	return true;
}

/* A kill or a full disk may cut any write short, and the metadata must parse all the same. So the file grows by blank
 * lines, the declaration goes into them as a comment, and a last write, within one page, takes the slashes away. */
static bool append_class(struct usp_folder *folder, int fd, const struct usp_event_class *class)
{
	const char *context = class->wants_stack ? "context := struct { " USP_TSDL_STACK_MEMBER " }; " : "";
	uint64_t start = usp_align_up(folder->metadata_size, 2); // No page ends between the slashes.
	uint64_t end = start + strlen("//") + strlen(class->head) + strlen(context) + strlen(class->tail);
	if (!usp_tracer_may_grow_to(end) || lseek(fd, (off_t)folder->metadata_size, SEEK_SET) < 0 ||
	    !put_blanks(fd, end - folder->metadata_size) || lseek(fd, (off_t)start, SEEK_SET) < 0 ||
	    !put_text(fd, "//") || !put_on_one_line(fd, class->head) || !put_text(fd, context) ||
	    !put_on_one_line(fd, class->tail) || pwrite(fd, "  ", 2, (off_t)start) != 2)
		return false;
	folder->metadata_size = end;
	return true;
}

void usp_folder_publish(struct usp_folder *folder, struct usp_event_class *classes)
{
	struct usp_event_class *class = folder->last_published ? folder->last_published->next : classes;
	if (!class || usp_now() < folder->retry_time ||
	    !usp_tracer_path(folder->scratch.path, folder->path, "metadata", 0))
		return;
	USP_AUTO_CLOSE int fd = openat(origin_of(folder), folder->scratch.path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
	for (; fd >= 0 && class && append_class(folder, fd, class); class = class->next) {
		class->stamp = usp_stamp(folder->serial, class->wants_stack);
		folder->last_published = class;
	}
	folder->ring.fixed_bytes = usp_align_up(folder->metadata_size, USP_PACKET_UNIT) + folder->scratch.file_size;
	if (class)
		folder->retry_time = usp_now() + USP_RETRY_DELAY;
}
