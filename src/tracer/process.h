/* Joins the threads of this process to its trace. A child of fork starts afresh, with a folder of its own at its first
 * event; while it has none, its events count as lost in its parent's. usp_tracepoint_write is here too.
 *
 * Each function takes a lock under which signals are blocked and nothing is allocated, so that an event from a signal
 * handler, or from within malloc, can wait for it. */
#pragma once

#include "tracer/folder.h"

/** What the library keeps in a struct usp_tracepoint. */
struct __attribute__((may_alias)) usp_attachment {
	_Atomic uint32_t enabled;
	uint32_t index; // Among those that are attached.
	struct usp_event_class *class;
};

/** The class's id follows the last one's, and its `wants_stack` is set. */
void usp_process_add_class(struct usp_event_class *class);

/** Creates the folder. False, with errno set, on failure. The session must last as long as the process. */
bool usp_process_start(const struct usp_session *session);
/** After that has failed: starts without a folder, if another process's trace can count the lost events. The folder is
 *  tried again as events come. */
bool usp_process_start_counting(const struct usp_session *session);
void usp_process_stop(void);

/** Call it before a fork. */
void usp_process_prepare_fork(void);
/** Call it in the child of a fork. */
void usp_process_forget_parent(void);
