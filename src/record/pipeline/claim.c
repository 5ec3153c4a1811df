#include "record/pipeline/claim.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"

enum {
	MOST_ATTEMPTS = 100 // Each is lost only to another recorder that starts at the same moment.
};

static enum usp_status refuse(const char *path, struct usp_error *err)
{
	return usp_fail(err, USP_E_EXISTS, "another recorder is writing %s: give -o another name, or wait for it",
			path);
}

/* On a file system without locks this is always true. */
static bool try_lock(int fd, int kind)
{
	return flock(fd, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static bool has_name(int fd, const char *path)
{
	struct stat held, named;
	return fstat(fd, &held) == 0 && lstat(path, &named) == 0 && held.st_dev == named.st_dev &&
	       held.st_ino == named.st_ino;
}

enum usp_status usp_check_unclaimed(const char *path, struct usp_error *err)
{
	USP_AUTO_CLOSE int fd = -1;
	if (usp_file_open(path, &fd, NULL, NULL) == USP_OK && !try_lock(fd, LOCK_SH))
		return refuse(path, err);
	return USP_OK;
}

/* A hidden file that nobody locks is that of a recorder that was killed, or of one that will find it gone and try
 * again.
 */
static enum usp_status remove_stale(const char *hidden, const char *path, struct usp_error *err)
{
	USP_AUTO_CLOSE int fd = open(hidden, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? USP_OK
				       : usp_fail_errno(err, "cannot write %s: %s is in the way", path, hidden);
	if (!try_lock(fd, LOCK_EX))
		return refuse(path, err);
	if (has_name(fd, hidden) && unlink(hidden) != 0)
		return usp_fail_errno(err, "cannot write %s: %s is in the way", path, hidden);
	return USP_OK;
}

enum usp_status usp_claim_init(struct usp_claim *claim, const char *path, struct usp_error *err)
{
	const char *name = usp_base_name(path);
	if (asprintf(&claim->hidden, "%.*s.%s.new", (int)(name - path), path, name) < 0) {
		claim->hidden = NULL;
		return usp_fail_nomem(err);
	}
	for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
		// Readable by its owner alone, as perf's are: a recording holds addresses, and may hold stacks.
		USP_AUTO_CLOSE int fd = open(claim->hidden, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd < 0 && errno != EEXIST)
			return usp_fail_errno(err, "cannot write %s", path);
		if (fd < 0) {
			USP_TRY(remove_stale(claim->hidden, path, err));
		} else if (try_lock(fd, LOCK_EX) && has_name(fd, claim->hidden)) {
			claim->fd = usp_move_fd(&fd);
			claim->held = true;
			return usp_check_unclaimed(path, err);
		}
	}
	return refuse(path, err);
}

enum usp_status usp_claim_publish(struct usp_claim *claim, const char *path, struct usp_error *err)
{
	if (rename(claim->hidden, path) != 0)
		return usp_fail_errno(err, "cannot write %s", path);
	free(USP_MOVE(claim->hidden));
	return USP_OK;
}

void usp_claim_deinit(struct usp_claim *claim)
{
	if (claim->held && claim->hidden)
		unlink(claim->hidden);
	if (claim->held)
		close(claim->fd);
	free(claim->hidden);
	*claim = (struct usp_claim){ 0 };
}

char *usp_claimed_name(const char *hidden_name)
{
	if (*hidden_name != '.' || !usp_ends_with(hidden_name + 1, ".new"))
		return NULL;
	return strndup(hidden_name + 1, strlen(hidden_name + 1) - strlen(".new"));
}

void usp_remove_stale_claim(const char *hidden)
{
	remove_stale(hidden, hidden, NULL);
}
