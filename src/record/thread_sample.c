#include "record/thread_sample.h"

#include "unwind/thread.h"

bool usp_thread_times_read(int schedstat, struct usp_thread_times *out)
{
	char text[USP_LINE_SIZE], *rest = text;
	if (!usp_reread_line(schedstat, text))
		return false;
	out->running = strtoull(rest, &rest, 10);
	out->runnable = strtoull(rest, &rest, 10);
	out->turns = strtoull(rest, &rest, 10);
	return true;
}

/* An arm64 kernel keeps a 32-bit task's pc in its own place. */
static unsigned register_at(const struct usp_arch *task, unsigned bit)
{
	if (task->id == USP_ARCH_ARM && bit == usp_arch_arm64.pc)
		return task->pc;
	return bit < task->perf.count ? task->perf.numbers[bit] : USP_NO_REGISTER;
}

uint64_t usp_perf_mask_of_sp_and_pc(void)
{
	const struct usp_arch *host = usp_arch_host();
	uint64_t mask = 0;
	for (unsigned bit = 0; bit < host->perf.count; bit++)
		if (register_at(host, bit) == host->sp || register_at(host, bit) == host->pc)
			mask |= USP_BIT(bit);
	return mask;
}

void usp_thread_sample_encode(struct usp_buffer *out, const struct perf_event_attr *attr, struct usp_perf_sample sample,
			      const struct usp_registers *registers, size_t stack_size, struct usp_buffer *scratch)
{
	const struct usp_arch *task = usp_arch_by_id(registers->arch);
	uint64_t values[64];
	size_t count = 0;
	for (uint64_t mask = attr->sample_regs_user; mask; mask &= mask - 1)
		values[count++] = usp_registers_get(registers, register_at(task, __builtin_ctzll(mask)));
	sample.misc = PERF_RECORD_MISC_USER;
	sample.ip = registers->values[task->pc];
	sample.register_abi = task->word_size == 4 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
	sample.registers = (const uint8_t *)values;
	char *room = attr->sample_type & PERF_SAMPLE_STACK_USER ? usp_buffer_reserve(scratch, stack_size) : NULL;
	sample.stack = (const uint8_t *)room;
	sample.stack_size =
		room ? usp_thread_read_memory(sample.tid, registers->values[task->sp], room, stack_size) : 0;
	usp_buffer_reserve(out, usp_perf_sample_size(attr, &sample));
	usp_perf_encode_sample(out, attr, &sample);
}
