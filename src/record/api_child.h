/* The process in which <unspool/record.h> runs the recorder, and what the two ends say to each other.
 * The recorder raises the limit on open files, and under ptrace it must be the only one to take SIGCHLD. A library can
 * ask neither of its caller, so the recorder gets a process of its own.
 *
 * The two share a socket of packets. The caller sends requests of one byte, each an enum usp_recorder_request. The
 * child sends reports, of which USP_CHILD_ENDED is the last. */
#pragma once

#include <signal.h>

#include <unspool/record.h>

#include "record/recorder.h"

enum usp_child_news {
	USP_CHILD_NOTICE,
	USP_CHILD_STARTED,
	USP_CHILD_ENDED,
};

struct usp_child_report {
	enum usp_child_news news;
	struct usp_error error;		 // At the end. Its status is USP_OK if all went well.
	struct usp_record_result result; // Likewise.
	char notice[2048];
};

/** Call it straight after the fork, with every signal blocked. `mask` is the one that the command is to have. */
__attribute__((noreturn)) void usp_child_record(const struct usp_recorder_options *options, int channel,
						const sigset_t *mask);
