#include "perfdata/off_cpu.h"

enum {
	LONGEST_CHAIN = 1 + 32 // A context marker, and the frames that perf has room for.
};

static bool unpack_raw(struct usp_perf_sample *sample, bool big_endian, struct usp_machine *machine)
{
	struct usp_cursor cur = usp_cursor_over(sample->raw, sample->raw_size, big_endian);
	uint64_t ids = usp_cursor_u64(&cur);
	sample->period = usp_cursor_u64(&cur);
	uint64_t count = usp_cursor_u64(&cur);
	sample->chain = usp_cursor_array(&cur, count, 8);
	sample->chain_count = count;
	int32_t low = (uint32_t)ids, high = ids >> 32;
	// The process comes first, but perf 6.16 to 7.2 write a single wait with the two the other way round.
	bool swapped = !usp_machine_space(machine, low) && usp_machine_space(machine, high);
	sample->pid = swapped ? high : low;
	sample->tid = swapped ? low : high;
	return !cur.failed;
}

bool usp_perf_off_cpu_unpack(struct usp_perf_sample *sample, bool big_endian, struct usp_machine *machine)
{
	if (sample->raw && !unpack_raw(sample, big_endian, machine))
		return false;
	if (sample->raw) { // Its own address and mode are those of perf's program in the scheduler.
		sample->ip = 0;
		sample->misc = PERF_RECORD_MISC_USER;
	}
	sample->chain_is_cut = sample->chain_count >= LONGEST_CHAIN;
	return true;
}
