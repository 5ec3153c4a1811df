/* The trace of one process: a new folder, its metadata, and the count of what was lost. Safe in a signal handler. */
#pragma once

#include "tracer/declarations.h"
#include "tracer/ring.h"

/** What usp_tracer_start was asked for. It outlasts its folders: one for this process, and one for each child. */
struct usp_session {
	const char *parent;   // An absolute path.
	const char *preamble; // As usp_tsdl_preamble leaves it.
	uint64_t ring_size;
	bool ticks_usable;
};

/** Is never released: a thread may be writing when the tracer stops. */
struct usp_folder {
	const struct usp_session *session;
	uint32_t serial; // Not that of any earlier folder, in this process or its ancestors.
	int32_t pid;
	_Atomic uint32_t last_file, last_stack;
	bool among_workers;		  // `path` starts at the descriptor of tracer/workers.h.
	struct usp_packet_header *losses; // See tracer/losses.h.

	/* These need the lock of tracer/process.h. */
	uint64_t metadata_size;
	const struct usp_event_class *last_published;
	uint64_t retry_time;
	struct usp_packets scratch;
	char path[PATH_MAX];

	struct usp_ring ring; // Its size is 0 unless this is a flight recorder.
};

/** NULL, with errno set, on failure. */
struct usp_folder *usp_folder_create(const struct usp_session *session, uint32_t serial, bool among_workers);

/** Adds to the metadata those classes of a list that it lacks, and stamps them. */
void usp_folder_publish(struct usp_folder *folder, struct usp_event_class *classes);

/** After a write has failed, events are dropped for so many nanoseconds before the next try. */
#define USP_RETRY_DELAY 10000000
