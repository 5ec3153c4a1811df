#include "cli/output.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/message.h"
#include "perfdata/format.h"

static const char *volatile unfinished;

bool cli_path_ends_with(const char *path, const char *ending)
{
	size_t length = strlen(path ?: ""), tail = strlen(ending);
	return path && length >= tail && strcasecmp(path + length - tail, ending) == 0;
}

static void remove_unfinished(int number)
{
	if (unfinished)
		unlink(unfinished);
	signal(number, SIG_DFL);
	raise(number);
}

/* 0 if the file is too short, or cannot be read. */
static uint64_t first_bytes(const char *path)
{
	USP_AUTO_CLOSE int fd = -1;
	uint64_t bytes = 0;
	bool whole = usp_file_open(path, &fd, NULL, NULL) == USP_OK && read(fd, &bytes, sizeof(bytes)) == sizeof(bytes);
	return whole ? bytes : 0;
}

static bool is_recording(const char *path)
{
	uint64_t magic = first_bytes(path);
	return magic == USP_PERF_MAGIC || __builtin_bswap64(magic) == USP_PERF_MAGIC;
}

/* Every file of a trace's folder is one of its streams, so even a new one would spoil it. */
static bool is_in_trace(const char *path)
{
	// Of metadata as text, in packets of either byte order, as CTF 2, and after a byte order mark.
	static const char *const signatures[] = { "/* CTF", "\x57\x1d\xd1\x75",	 "\x75\xd1\x1d\x57",
						  "\x1e",   "\xef\xbb\xbf/* CT", "\xef\xbb\xbf\x1e" };
	char metadata[PATH_MAX];
	snprintf(metadata, sizeof(metadata), "%.*smetadata", (int)(usp_base_name(path) - path), path);
	uint64_t start = first_bytes(metadata);
	for (size_t i = 0; i < USP_COUNT(signatures); i++)
		if (memcmp(&start, signatures[i], strlen(signatures[i])) == 0)
			return true;
	return false;
}

/* Such a name stands for a file that the shell has opened, and has emptied if that was wanted. */
static bool names_descriptor(const char *path)
{
	return usp_starts_with(path, "/dev/std") || usp_starts_with(path, "/dev/fd/") ||
	       usp_starts_with(path, "/proc/");
}

static void remove_on_signals(const char *path)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	unfinished = path;
	for (size_t i = 0; i < USP_COUNT(numbers); i++)
		if (signal(numbers[i], remove_unfinished) == SIG_IGN)
			signal(numbers[i], SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* Beside the target. A process of another container, or one that was killed, may have had our pid. */
static FILE *create_temporary(struct cli_output *output)
{
	int folder_length = usp_base_name(output->target) - output->target;
	for (unsigned serial = getpid();; serial++) {
		char *path;
		if (asprintf(&path, "%.*s.unspool-%u.tmp", folder_length, output->target, serial) < 0)
			return NULL;
		free(output->temporary);
		output->temporary = path;
		FILE *file = fopen(path, "wxe");
		if (file || errno != EEXIST)
			return file;
	}
}

static FILE *open_temporary(struct cli_output *output, const struct stat *earlier)
{
	output->target = earlier ? realpath(output->path, NULL) : strdup(output->path);
	if (!output->target || (earlier && access(output->target, W_OK) != 0))
		return NULL;
	FILE *file = create_temporary(output);
	if (!file)
		return NULL;
	if (earlier)
		fchmod(fileno(file), earlier->st_mode & 0777);
	remove_on_signals(output->temporary);
	return file;
}

enum usp_status cli_output_open(struct cli_output *output, const char *path, struct usp_error *err)
{
	*output = (struct cli_output){ .file = stdout, .path = path };
	if (cli_is_standard_output(path))
		return USP_OK;
	if (is_recording(path))
		return usp_fail(err, USP_E_EXISTS, "%s is a recording, and would be lost: give -o another name", path);
	if (is_in_trace(path))
		return usp_fail(err, USP_E_EXISTS, "%s is among the files of a trace: give -o another folder", path);
	struct stat info;
	bool exists = stat(path, &info) == 0;
	bool in_place = exists && (!S_ISREG(info.st_mode) || names_descriptor(path));
	output->file = in_place ? fopen(path, "ae") : open_temporary(output, exists ? &info : NULL);
	if (output->file)
		return USP_OK;
	enum usp_status status = usp_fail_errno(err, "cannot write %s", path);
	free(output->target);
	free(output->temporary);
	return status;
}

enum usp_status cli_output_close(struct cli_output *output, enum usp_status status, struct usp_error *err)
{
	cli_progress_clear();
	if (output->file == stdout)
		return status;
	bool failed = ferror(output->file);
	if (status != USP_OK && failed)
		usp_error_prefix(err, "%s", output->path);
	if ((fclose(output->file) != 0 || failed) && status == USP_OK)
		status = usp_fail_errno(err, "cannot write %s", output->path);
	if (output->temporary && status == USP_OK && rename(output->temporary, output->target) != 0)
		status = usp_fail_errno(err, "cannot write %s", output->path);
	if (output->temporary && status != USP_OK)
		unlink(output->temporary);
	unfinished = NULL;
	free(output->target);
	free(output->temporary);
	return status;
}
