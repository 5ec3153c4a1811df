/* What a recording's samples leave out on purpose or for lack of a right, and which no stand-in shows: the time that
 * sampling was paused, and the time in the kernel where events that are no clock may not sample it. */
#pragma once

#include "perfdata/writer.h"
#include "record/process/cpu_time.h"
#include "record/samplers/sampler.h"

struct usp_omitted {
	uint64_t paused_time;
	struct usp_cpu_time cpu_time; // All zero unless an event leaves the kernel out.
};

/** All zero at first. */
struct usp_omissions {
	const struct usp_subject *subject;
	const char *blind_event; // The name of the first that leaves the kernel out, or NULL.
	bool paused;
	uint64_t time;			       // Of the last update.
	USP_VEC(struct usp_cpu_time) readings; // Then, of each process and thread that was named.
	struct usp_omitted in_all, before_file;
};

/** Comes just before sampling starts. Gives each event that leaves the kernel out the modifier `u` in its name. */
enum usp_status usp_omissions_init(struct usp_omissions *omissions, struct usp_sampling *sampling,
				   struct usp_error *err);

/** Counts up to the present, from which on sampling is paused or not. A process's time is counted only while it lives,
 *  so call this often. */
void usp_omissions_update(struct usp_omissions *omissions, bool paused);

/** Stores what has been counted since the last file. */
enum usp_status usp_omissions_write(struct usp_omissions *omissions, struct usp_perfdata_writer *writer,
				    struct usp_error *err);

void usp_omissions_deinit(struct usp_omissions *omissions);
