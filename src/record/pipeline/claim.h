/* Keeps two recorders from using one name at a time. Each would move the other's file to NAME.old, and a third would
 * then delete it.
 *
 * A recorder holds a lock on its file from when it creates it, under a hidden name that depends on NAME alone, until it
 * is done. The lock goes with the file when that is renamed, and with the process when that is killed. */
#pragma once

#include "base/error.h"
#include "base/util.h"

/** All zero claims nothing. */
struct usp_claim {
	char *hidden; // The file's name until it is published.
	int fd;
	bool held;
};

/** Creates the file, for its owner alone. USP_E_EXISTS if another recorder has claimed `path`, or is writing to it.
 *  Also after a failure, the caller deinitialises *claim. */
enum usp_status usp_claim_init(struct usp_claim *claim, const char *path, struct usp_error *err);

/** Renames the file to `path`. */
enum usp_status usp_claim_publish(struct usp_claim *claim, const char *path, struct usp_error *err);

/** Removes the file, unless it was published. */
void usp_claim_deinit(struct usp_claim *claim);

/** USP_E_EXISTS if a recorder is writing to the file. */
enum usp_status usp_check_unclaimed(const char *path, struct usp_error *err);

/** The file name that a hidden one was made for, for the caller to free. NULL if it is no such name. */
char *usp_claimed_name(const char *hidden_name);

/** Removes a hidden file, unless a recorder holds it. */
void usp_remove_stale_claim(const char *hidden);
