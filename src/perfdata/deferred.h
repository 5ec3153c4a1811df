/* Call chains in two halves, as `perf record --call-graph fp,defer` asks for. A sample in the kernel then holds only
 * the kernel's frames and a cookie. The user's frames follow in a record of their own when the thread leaves the
 * kernel.
 *
 * Samples must stay in time order, so the records between the two halves are read ahead and held here. Every record of
 * the recording passes through usp_perf_deferred_next. */
#pragma once

#include "perfdata/reader.h"

struct usp_perf_held {
	struct usp_perf_record record;
	uint64_t next_turn; // The number of its thread's next turn, or 0. See deferred.c.
};

/** All zero but `file` and `reader` is empty. */
struct usp_perf_deferred {
	const struct usp_perfdata *file;
	struct usp_perf_reader *reader;
	USP_VEC(struct usp_perf_held) held; // Each is numbered `dropped` + its index + 1.
	size_t taken, bytes;
	uint64_t dropped;
	bool in_use;		// A sample has asked for its other half.
	bool ended;		// Reading ahead has reached the end, or a fault.
	struct usp_map threads; // By thread id.
};

enum usp_status usp_perf_deferred_follow(struct usp_perf_deferred *deferred, struct usp_perf_record *out,
					 struct usp_error *err);

/** As usp_perf_reader_next. */
static inline enum usp_status usp_perf_deferred_next(struct usp_perf_deferred *deferred, struct usp_perf_record *out,
						     struct usp_error *err)
{
	// Most recordings defer nothing. A second half never comes before the first sample that needs one.
	return deferred->in_use ? usp_perf_deferred_follow(deferred, out, err)
				: usp_perf_reader_next(deferred->reader, out, err);
}

static inline bool usp_perf_chain_is_deferred(const struct usp_perf_sample *sample, bool big_endian)
{
	return sample->chain_count >= 2 && usp_load_u64(sample->chain + 8 * ((size_t)sample->chain_count - 2),
							big_endian) == USP_PERF_CONTEXT_DEFERRED;
}

/** Gives the sample that was taken last its whole chain, which then lies in `storage`. If the other half is not to be
 *  had, the sample is marked as cut. */
enum usp_status usp_perf_deferred_join(struct usp_perf_deferred *deferred, struct usp_perf_sample *sample,
				       struct usp_buffer *storage, struct usp_error *err);

void usp_perf_deferred_deinit(struct usp_perf_deferred *deferred);
