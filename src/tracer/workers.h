/* Where the children of a root process trace once they have given up their rights, or changed their root folder.
 *
 * Before it forks, the parent opens PARENT/unprivileged.workers/traces. Anyone may write in that folder, but only root
 * can pass through the one above it, so the inherited descriptor is the one way in. Nor does ".." lead out of it.
 * The program may close the descriptor and use its number again, so it is checked before each use.
 *
 * Safe in a signal handler. All but usp_workers_descriptor need the lock of tracer/process.h. */
#pragma once

#include "tracer/variables.h"

#define USP_WORKERS_GATE "unprivileged" USP_WORKERS_ENDING
#define USP_WORKERS_TRACES "traces"

/** Call it before a fork. Does nothing unless the process is root, and lacks the descriptor. */
void usp_workers_open(const char *parent);

/** -1 if there is none. */
int usp_workers_descriptor(void);

/** Closes it. The folders go too, if they are empty and no other process has them open. */
void usp_workers_close(const char *parent);
