/* Names the entries of procedure linkage tables. Linkers differ in the order and size of entries, so we read which slot
 * of the global offset table each one jumps through, and find the relocation that fills that slot. */
#include "base/cursor.h"
#include "base/table.h"
#include "elf/handle.h"

enum {
	INSTRUCTION_SIZE = 4, // Where entries have no fixed size.
	LONGEST_ENTRY = 32,
};

/** The code from a place where an entry may start. */
struct code {
	struct usp_cursor bytes;
	uint64_t vaddr, got;
};

/* Each decoder yields the slot's address, or 0, and leaves the cursor at the entry's end. */

static bool skip(struct usp_cursor *bytes, const char *prefix, size_t size)
{
	return usp_cursor_left(bytes) >= size && memcmp(bytes->data + bytes->pos, prefix, size) == 0 &&
	       usp_cursor_bytes(bytes, size);
}

static uint64_t x86_64_slot(struct code *code)
{
	skip(&code->bytes, "\xf3\x0f\x1e\xfa", 4); // endbr64
	skip(&code->bytes, "\xf2", 1);		   // bnd
	if (!skip(&code->bytes, "\xff\x25", 2))	   // jmp *distance(%rip)
		return 0;
	int32_t distance = (int32_t)usp_cursor_u32(&code->bytes);
	return code->vaddr + code->bytes.pos + distance;
}

static uint64_t x86_slot(struct code *code)
{
	skip(&code->bytes, "\xf3\x0f\x1e\xfb", 4); // endbr32
	if (skip(&code->bytes, "\xff\xa3", 2))	   // jmp *distance(%ebx)
		return (uint32_t)(code->got + usp_cursor_u32(&code->bytes));
	return skip(&code->bytes, "\xff\x25", 2) ? usp_cursor_u32(&code->bytes) : 0; // jmp *address
}

static uint64_t arm64_slot(struct code *code)
{
	skip(&code->bytes, "\x5f\x24\x03\xd5", 4); // bti c
	uint32_t adrp = usp_cursor_u32(&code->bytes), ldr = usp_cursor_u32(&code->bytes);
	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) // adrp x16; ldr x17, [x16, #n]
		return 0;
	uint64_t page = (code->vaddr + code->bytes.pos - 8) & ~UINT64_C(0xfff);
	int64_t pages = (int32_t)(((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) << 11) >> 11;
	usp_cursor_u32(&code->bytes);		   // add
	skip(&code->bytes, "\x9f\x21\x03\xd5", 4); // autia1716
	usp_cursor_u32(&code->bytes);		   // br
	return page + pages * 4096 + (ldr >> 10 & 0xfff) * 8;
}

static uint32_t arm_immediate(uint32_t instruction)
{
	uint32_t value = instruction & 0xff, rotation = (instruction >> 8 & 15) * 2;
	return value >> rotation | value << (-rotation & 31);
}

static uint64_t arm_slot(struct code *code)
{
	uint32_t instruction = usp_cursor_u32(&code->bytes);
	if (instruction >> 12 != 0xe28fc) // add ip, pc, #n
		return 0;
	uint32_t slot = code->vaddr + 8 + arm_immediate(instruction);
	while ((instruction = usp_cursor_u32(&code->bytes)) >> 12 == 0xe28cc) // add ip, ip, #n
		slot += arm_immediate(instruction);
	return instruction >> 12 == 0xe5bcf ? slot + (instruction & 0xfff) : 0; // ldr pc, [ip, #n]!
}

static uint64_t riscv64_slot(struct code *code)
{
	uint32_t auipc = usp_cursor_u32(&code->bytes), load = usp_cursor_u32(&code->bytes);
	if ((auipc & 0xfff) != 0xe17 || (load & 0xfffff) != 0xe3e03) // auipc t3; ld t3, n(t3)
		return 0;
	usp_cursor_u64(&code->bytes); // jalr; nop
	return code->vaddr + (int32_t)(auipc & 0xfffff000) + ((int32_t)load >> 20);
}

static const struct decoder {
	uint16_t machine;
	uint8_t fixed_size; // Of an entry, unless its section says 8; 0 if only the code tells.
	uint32_t indirect_relocation;
	uint64_t (*slot)(struct code *code);
} decoders[] = {
	{ EM_X86_64, 16, R_X86_64_IRELATIVE, x86_64_slot }, { EM_386, 16, R_386_IRELATIVE, x86_slot },
	{ EM_AARCH64, 0, R_AARCH64_IRELATIVE, arm64_slot }, { EM_ARM, 0, R_ARM_IRELATIVE, arm_slot },
	{ EM_RISCV, 0, R_RISCV_IRELATIVE, riscv64_slot },
};

struct finder {
	const struct usp_elf *elf;
	const struct decoder *decoder;
	USP_VEC(struct usp_elf_stub) stubs;
	struct usp_map by_slot; // To a stub's index, while its target is unknown.
};

static void finder_deinit(struct finder *finder)
{
	usp_vec_deinit(&finder->stubs);
	usp_map_deinit(&finder->by_slot);
}

bool usp_elf_section_holds_stubs(const struct usp_elf_section *section)
{
	return (section->header.sh_flags & SHF_EXECINSTR) &&
	       (strcmp(section->name, ".plt") == 0 || usp_starts_with(section->name, ".plt.") ||
		strcmp(section->name, ".iplt") == 0);
}

static bool decode_section(struct finder *finder, const struct usp_elf_section *section, uint64_t got)
{
	const uint8_t *data;
	size_t size, fixed_size = finder->decoder->fixed_size;
	if (!usp_elf_section_bytes(finder->elf, section, &data, &size))
		return true;
	if (fixed_size && (section->header.sh_entsize == 8 || section->header.sh_addralign == 8))
		fixed_size = 8;
	for (size_t offset = 0, step; offset < size; offset += step) {
		struct code code = { usp_cursor_over(data + offset, USP_MIN(size - offset, LONGEST_ENTRY), false),
				     section->header.sh_addr + offset, got };
		uint64_t slot = finder->decoder->slot(&code);
		bool found = slot && !code.bytes.failed;
		size_t decoded_size = found ? code.bytes.pos : INSTRUCTION_SIZE;
		step = fixed_size ?: decoded_size;
		if (found &&
		    (!usp_vec_push(&finder->stubs, (struct usp_elf_stub){ .vaddr = code.vaddr, .size = step }) ||
		     !usp_map_set_id(&finder->by_slot, slot, finder->stubs.count - 1)))
			return false;
	}
	return true;
}

static bool read_relocation(Elf_Data *data, int index, GElf_Rela *out)
{
	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, out) != NULL;
	GElf_Rel plain;
	if (!gelf_getrel(data, index, &plain))
		return false;
	*out = (GElf_Rela){ plain.r_offset, plain.r_info, 0 };
	return true;
}

static void match_relocations(struct finder *finder, const struct usp_elf_section *section)
{
	struct usp_elf_section table = { 0 };
	Elf_Data *relocations = elf_getdata(section->libelf, NULL), *symbols = NULL;
	if (usp_elf_section_at(finder->elf, section->header.sh_link, &table))
		symbols = elf_getdata(table.libelf, NULL);
	GElf_Rela relocation;
	for (int i = 0; relocations && finder->by_slot.count && read_relocation(relocations, i, &relocation); i++) {
		uint32_t index = usp_map_get_id(&finder->by_slot, relocation.r_offset);
		if (index == USP_NO_ID)
			continue;
		usp_map_remove(&finder->by_slot, relocation.r_offset);
		struct usp_elf_stub *stub = &finder->stubs.items[index];
		GElf_Sym symbol;
		if (GELF_R_TYPE(relocation.r_info) == finder->decoder->indirect_relocation)
			stub->resolver = relocation.r_addend;
		else if (gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) && symbol.st_name)
			stub->name = elf_strptr(finder->elf->libelf, table.header.sh_link, symbol.st_name);
	}
}

bool usp_elf_visit_stubs(const struct usp_elf *elf, bool (*visit)(void *context, const struct usp_elf_stub *stub),
			 void *context)
{
	USP_AUTO_DEINIT(finder) struct finder finder = { .elf = elf };
	for (size_t i = 0; i < USP_COUNT(decoders); i++)
		if (decoders[i].machine == elf->header.e_machine)
			finder.decoder = &decoders[i];
	if (!finder.decoder)
		return true;
	struct usp_elf_section section;
	bool has_got = usp_elf_find_section(elf, ".got.plt", &section) || usp_elf_find_section(elf, ".got", &section);
	uint64_t got = has_got ? section.header.sh_addr : 0;
	for (section = (struct usp_elf_section){ 0 }; usp_elf_next_section(elf, &section);)
		if (usp_elf_section_holds_stubs(&section) && !decode_section(&finder, &section, got))
			return false;
	for (section = (struct usp_elf_section){ 0 }; usp_elf_next_section(elf, &section);)
		if ((section.header.sh_type == SHT_RELA || section.header.sh_type == SHT_REL) &&
		    (section.header.sh_flags & SHF_ALLOC))
			match_relocations(&finder, &section);
	USP_FOR_EACH(stub, &finder.stubs)
		if ((stub->name || stub->resolver) && !visit(context, stub))
			return false;
	return true;
}
