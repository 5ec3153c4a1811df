/* Samples the threads that wait, beside either sampler. It needs no privilege and wakes nobody: /proc gives a blocked
 * thread's sp and pc, and the scheduler's sums give how long it was not on a CPU. */
#pragma once

#include "base/table.h"
#include "record/samplers/sampler.h"

/** All zero is off. */
struct usp_waiting {
	struct usp_sampling *sampling;
	uint32_t id;		// Of its event.
	struct usp_map threads; // By id.
	uint64_t due;		// Of the next look.
	bool paused;
	struct usp_buffer scratch;
};

/** Adds its event to those of a sampler that has been created but not started. */
enum usp_status usp_waiting_init(struct usp_waiting *waiting, struct usp_sampling *sampling, struct usp_error *err);
void usp_waiting_deinit(struct usp_waiting *waiting);

/** Learns of new threads from the sampler's records, and looks at all of them if that is due. */
void usp_waiting_step(struct usp_waiting *waiting, const struct usp_delivery *delivery);

/** A pause also puts out the waits that are under way. */
void usp_waiting_pause(struct usp_waiting *waiting, bool paused);
