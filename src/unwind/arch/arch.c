#include "unwind/arch/arch.h"

static const struct usp_arch *const arches[] = {
	[USP_ARCH_X86_64] = &usp_arch_x86_64,	[USP_ARCH_X86] = &usp_arch_x86,
	[USP_ARCH_ARM64] = &usp_arch_arm64,	[USP_ARCH_ARM] = &usp_arch_arm,
	[USP_ARCH_RISCV64] = &usp_arch_riscv64,
};

const struct usp_arch *usp_arch_by_id(enum usp_arch_id id)
{
	return (size_t)id < USP_COUNT(arches) ? arches[id] : NULL;
}

const struct usp_arch *usp_arch_by_machine(uint16_t elf_machine)
{
	for (size_t id = 0; id < USP_COUNT(arches); id++)
		if (arches[id] && arches[id]->elf_machine == elf_machine)
			return arches[id];
	return NULL;
}

const struct usp_arch *usp_arch_by_name(const char *name)
{
	static const struct {
		const char *name;
		enum usp_arch_id id;
	} spellings[] = {
		{ "x86_64", USP_ARCH_X86_64 },	 { "amd64", USP_ARCH_X86_64 }, { "x86", USP_ARCH_X86 },
		{ "x86_32", USP_ARCH_X86 },	 { "i386", USP_ARCH_X86 },     { "i486", USP_ARCH_X86 },
		{ "i586", USP_ARCH_X86 },	 { "i686", USP_ARCH_X86 },     { "arm64", USP_ARCH_ARM64 },
		{ "aarch64", USP_ARCH_ARM64 },	 { "arm", USP_ARCH_ARM },      { "arm32", USP_ARCH_ARM },
		{ "riscv64", USP_ARCH_RISCV64 },
	};
	for (size_t i = 0; i < USP_COUNT(spellings); i++)
		if (strcmp(name, spellings[i].name) == 0)
			return arches[spellings[i].id];
	return usp_starts_with(name, "armv") ? &usp_arch_arm : NULL;
}
