#include "cli/output.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/message.h"
#include "perfdata/format.h"

static const char *volatile unfinished;

static void remove_unfinished(int number)
{
	if (unfinished)
		unlink(unfinished);
	raise(number);
}

static bool is_recording(const char *path)
{
	USP_AUTO_CLOSE int fd = -1;
	uint64_t magic = 0;
	return usp_file_open(path, &fd, NULL, NULL) == USP_OK && read(fd, &magic, sizeof(magic)) == sizeof(magic) &&
	       (magic == USP_PERF_MAGIC || __builtin_bswap64(magic) == USP_PERF_MAGIC);
}

static FILE *open_temporary(struct cli_output *output, const struct stat *earlier)
{
	output->target = earlier ? realpath(output->path, NULL) : strdup(output->path);
	if (!output->target || (earlier && access(output->target, W_OK) != 0) ||
	    asprintf(&output->temporary, "%s.%d.tmp", output->target, getpid()) < 0) {
		output->temporary = NULL;
		return NULL;
	}
	FILE *file = fopen(output->temporary, "wxe");
	if (!file)
		return NULL;
	if (earlier)
		fchmod(fileno(file), earlier->st_mode & 0777);
	unfinished = output->temporary;
	struct sigaction action = { .sa_handler = remove_unfinished, .sa_flags = SA_RESETHAND };
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	signal(SIGXFSZ, SIG_IGN);
	return file;
}

enum usp_status cli_output_open(struct cli_output *output, const char *path, struct usp_error *err)
{
	*output = (struct cli_output){ .file = stdout, .path = path };
	if (!path || strcmp(path, "-") == 0)
		return USP_OK;
	if (is_recording(path))
		return usp_fail(err, USP_E_EXISTS, "%s is a recording, and would be lost: give -o another name", path);
	struct stat info;
	bool exists = stat(path, &info) == 0;
	bool in_place = exists && (!S_ISREG(info.st_mode) || usp_starts_with(path, "/dev/"));
	output->file = in_place ? fopen(path, "we") : open_temporary(output, exists ? &info : NULL);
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
	if (status != USP_OK && ferror(output->file))
		usp_error_prefix(err, "%s", output->path);
	bool failed = ferror(output->file);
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
