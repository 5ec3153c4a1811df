/* The trace of one process: a new folder, its metadata, and the count of what was lost. Safe in a signal handler. */
#pragma once

#include "tracer/declarations.h"

/** What usp_tracer_start was asked for. It outlasts its folders: one for this process, and one for each child. */
struct usp_session {
	const char *parent;   // An absolute path.
	const char *preamble; // As usp_tsdl_preamble leaves it.
	uint64_t ring_size;
	bool ticks_usable;
};

enum {
	USP_RING_PARTS = 8
};

/** Is never released: a thread may be writing when the tracer stops. */
struct usp_folder {
	const struct usp_session *session;
	uint32_t serial; // Not that of any earlier folder, in this process or its ancestors.
	int32_t pid;
	_Atomic uint32_t last_file, last_stack;
	struct usp_packet_header *losses;
	_Atomic uint32_t ring[USP_RING_PARTS - 1], ring_turn; // The full files that are kept.

	/* These need the lock of tracer/process.h. */
	uint64_t metadata_size;
	const struct usp_event_class *last_published;
	uint64_t retry_time;
	struct usp_packets scratch;
	char path[PATH_MAX];
};

/** NULL, with errno set, on failure. */
struct usp_folder *usp_folder_create(const struct usp_session *session, uint32_t serial);

/** Adds to the metadata those classes of a list that it lacks, and stamps them. */
void usp_folder_publish(struct usp_folder *folder, struct usp_event_class *classes);

/* Any thread may call these at any time. */
void usp_folder_count_loss(struct usp_folder *folder);
/** Keeps a full file in the ring. Returns the one that is to be deleted for it, or 0. */
uint32_t usp_folder_retire(struct usp_folder *folder, uint32_t number);

/** After a write has failed, events are dropped for so many nanoseconds before the next try. */
#define USP_RETRY_DELAY 10000000
