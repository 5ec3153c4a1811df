#include "tracer/workers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tracer/packets.h"

enum {
	HIGH_DESCRIPTOR = 512, // So that the program's own descriptors get the numbers that they would get without us.
	FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

/* These pass on to a child. */
static _Atomic int descriptor = -1;
static _Atomic dev_t device;
static _Atomic ino_t inode;

static char gate_path[PATH_MAX];

int usp_workers_descriptor(void)
{
	int fd = descriptor;
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0 || status.st_dev != device || status.st_ino != inode)
		return -1;
	return fd;
}

/* Another traced program may have made it, but so may another user. */
static int open_gate(void)
{
	USP_AUTO_CLOSE int gate = open(gate_path, FOLDER_FLAGS);
	struct stat status;
	if (gate < 0 || fstat(gate, &status) != 0 || status.st_uid != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)))
		return -1;
	return usp_move_fd(&gate);
}

static int copy_to_high_number(int fd)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	return fcntl(fd, F_DUPFD_CLOEXEC, (int)USP_MIN(limit.rlim_cur / 2, (rlim_t)HIGH_DESCRIPTOR));
}

void usp_workers_open(const char *parent)
{
	if (geteuid() != 0 || usp_workers_descriptor() >= 0 || !usp_tracer_path(gate_path, parent, USP_WORKERS_GATE, 0))
		return;
	mkdir(gate_path, S_IRWXU);
	USP_AUTO_CLOSE int gate = open_gate();
	if (gate < 0)
		return;
	mkdirat(gate, USP_WORKERS_TRACES, S_IRWXU);
	USP_AUTO_CLOSE int traces = openat(gate, USP_WORKERS_TRACES, FOLDER_FLAGS);
	struct stat status;
	// The children inherit the lock with the descriptor, and so it tells whether anyone may still need the folder.
	// As in /tmp, the workers of one user cannot remove the traces of another's.
	if (traces < 0 || flock(traces, LOCK_SH | LOCK_NB) != 0 || fchmod(traces, S_ISVTX | 0777) != 0 ||
	    fstat(traces, &status) != 0 || !status.st_nlink)
		return;
	device = status.st_dev;
	inode = status.st_ino;
	descriptor = copy_to_high_number(traces);
}

void usp_workers_close(const char *parent)
{
	if (descriptor < 0)
		return;
	int fd = usp_workers_descriptor();
	descriptor = -1;
	usp_close_slot(&fd);
	if (!usp_tracer_path(gate_path, parent, USP_WORKERS_GATE, 0))
		return;
	USP_AUTO_CLOSE int gate = open_gate();
	USP_AUTO_CLOSE int traces = gate < 0 ? -1 : openat(gate, USP_WORKERS_TRACES, FOLDER_FLAGS);
	if (traces >= 0 && flock(traces, LOCK_EX | LOCK_NB) == 0 &&
	    unlinkat(gate, USP_WORKERS_TRACES, AT_REMOVEDIR) == 0)
		rmdir(gate_path);
}
