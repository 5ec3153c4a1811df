#include "unwind/arch/registers.h"

#include "base/cursor.h"

enum {
	PERF_ABI_NONE = 0,
	PERF_ABI_32 = 1,
};

static bool can_start_walk(const struct usp_arch *arch, const struct usp_registers *registers)
{
	return usp_registers_has(registers, arch->pc) && usp_registers_has(registers, arch->sp);
}

void usp_registers_from_layout(const struct usp_arch *arch, const struct usp_layout *layout, const void *words,
			       struct usp_registers *out)
{
	*out = (struct usp_registers){ .arch = arch->id };
	struct usp_cursor cur = usp_cursor_over(words, (size_t)layout->count * arch->word_size, false);
	for (size_t i = 0; i < layout->count; i++)
		usp_registers_put(out, layout->numbers[i], usp_cursor_word(&cur, arch->word_size));
}

void usp_registers_from_context(const void *ucontext, struct usp_registers *out)
{
	const struct usp_arch *arch = usp_arch_host();
	usp_registers_from_layout(arch, &arch->signal, (const char *)ucontext + arch->ucontext_offset, out);
}

static const struct usp_arch *arch_of_task(const struct usp_arch *kernel, uint64_t abi)
{
	if (kernel->id == USP_ARCH_X86_64 || kernel->id == USP_ARCH_X86)
		return abi == PERF_ABI_32 ? &usp_arch_x86 : &usp_arch_x86_64;
	if (kernel->id == USP_ARCH_ARM64 || kernel->id == USP_ARCH_ARM)
		return abi == PERF_ABI_32 ? &usp_arch_arm : &usp_arch_arm64;
	return abi == PERF_ABI_32 ? NULL : kernel;
}

bool usp_registers_from_perf(const struct usp_arch *arch, uint64_t abi, uint64_t mask, const uint64_t *values,
			     struct usp_registers *out)
{
	const struct usp_arch *task = abi == PERF_ABI_NONE ? NULL : arch_of_task(arch, abi);
	if (!task)
		return false;
	*out = (struct usp_registers){ .arch = task->id };
	for (; mask; mask &= mask - 1) {
		unsigned bit = __builtin_ctzll(mask);
		unsigned number = bit < task->perf.count ? task->perf.numbers[bit] : USP_NO_REGISTER;
		// An arm64 kernel gives a 32-bit task's pc in its own place, which comes last and so wins.
		if (task->id == USP_ARCH_ARM && bit == usp_arch_arm64.pc)
			number = task->pc;
		uint64_t value = *values++;
		// x86_64 fills the registers that it did not save on entry to the kernel with ones.
		if (value != UINT64_MAX || task->id != USP_ARCH_X86_64)
			usp_registers_put(out, number, usp_arch_wrap(task, value));
	}
	return can_start_walk(task, out);
}

enum usp_status usp_registers_load(enum usp_arch_id id, enum usp_register_set set, const uint64_t *values, size_t count,
				   struct usp_registers *out)
{
	const struct usp_arch *arch = usp_arch_by_id(id);
	if (!arch || (unsigned)set > USP_REGISTERS_FRAME)
		return USP_E_INVALID;
	bool wants_thumb_fp = set == USP_REGISTERS_FRAME && arch->thumb_fp != USP_NO_REGISTER;
	const uint8_t reduced[] = { arch->pc, arch->sp, arch->fp, wants_thumb_fp ? arch->thumb_fp : arch->link,
				    arch->thumb_fp };
	const size_t limits[] = {
		[USP_REGISTERS_FULL] = arch->pc + 1u,
		[USP_REGISTERS_QUICK] = USP_COUNT(reduced),
		[USP_REGISTERS_FRAME] = USP_COUNT(reduced) - 1,
	};
	if (count > limits[set])
		return USP_E_INVALID;
	struct usp_registers registers = { .arch = id };
	for (size_t i = 0; i < count; i++)
		usp_registers_put(&registers, set == USP_REGISTERS_FULL ? i : reduced[i],
				  usp_arch_wrap(arch, values[i]));
	if (!can_start_walk(arch, &registers))
		return USP_E_INVALID;
	*out = registers;
	return USP_OK;
}

uint64_t usp_registers_pc(const struct usp_registers *registers)
{
	const struct usp_arch *arch = usp_arch_by_id(registers->arch);
	return arch ? usp_registers_get(registers, arch->pc) : 0;
}

uint64_t usp_registers_sp(const struct usp_registers *registers)
{
	const struct usp_arch *arch = usp_arch_by_id(registers->arch);
	return arch ? usp_registers_get(registers, arch->sp) : 0;
}
