#include "elf/debug_view.h"

static const char *const wanted[] = {
	".debug_info",	      ".debug_abbrev", ".debug_line",	".debug_line_str", ".debug_str",
	".debug_str_offsets", ".debug_addr",   ".debug_ranges", ".debug_rnglists", ".debug_aranges",
};

/** Writes headers over room that was left for them, in the file's byte order. */
static bool store(const struct usp_elf *elf, void *to, void *from, size_t size, Elf_Type type)
{
	Elf_Data source = { .d_buf = from, .d_type = type, .d_size = size, .d_version = EV_CURRENT }, target = source;
	target.d_buf = to;
	return elf64_xlatetof(&target, &source, elf->header.e_ident[EI_DATA]) != NULL;
}

static bool any_is_packed(const struct usp_elf *elf)
{
	for (struct usp_elf_section section = { 0 }; usp_elf_next_section(elf, &section);)
		if (usp_elf_section_is_packed(&section))
			return true;
	return false;
}

enum usp_status usp_elf_debug_view(const struct usp_elf *elf, bool lines, struct usp_elf **out, struct usp_error *err)
{
	struct usp_blob image = { .data = elf->image.data, .size = elf->image.size };
	if (!any_is_packed(elf))
		return usp_elf_open_image(&image, elf->name, NULL, out, err);

	// Units state their own address size, so the view is 64-bit whatever the file is. Section 1 has the names.
	Elf64_Shdr sections[2 + USP_COUNT(wanted)] = { [1].sh_type = SHT_STRTAB };
	Elf64_Ehdr header = elf->header;
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer bytes = { 0 }, names = { 0 };
	usp_buffer_fill(&bytes, 0, sizeof(header) + sizeof(sections));
	usp_buffer_char(&names, '\0');
	size_t count = 2;
	for (size_t i = 0; i < USP_COUNT(wanted); i++) {
		struct usp_elf_section section;
		if (!usp_elf_find_section(elf, wanted[i], &section) ||
		    (!lines && strcmp(wanted[i], ".debug_line") == 0))
			continue;
		size_t offset = bytes.count;
		USP_TRY(usp_elf_section_copy(elf, &section, &bytes, err));
		sections[count++] = (Elf64_Shdr){ .sh_name = names.count,
						  .sh_type = SHT_PROGBITS,
						  .sh_offset = offset,
						  .sh_size = bytes.count - offset };
		usp_buffer_append(&names, wanted[i], strlen(wanted[i]) + 1);
	}
	sections[1].sh_offset = bytes.count;
	sections[1].sh_size = names.count;
	usp_buffer_append(&bytes, names.items, names.count);
	header.e_ident[EI_CLASS] = ELFCLASS64;
	header.e_ehsize = header.e_shoff = sizeof(header);
	header.e_phoff = header.e_phnum = 0;
	header.e_shentsize = sizeof(sections[0]);
	header.e_shnum = count;
	header.e_shstrndx = 1;
	if (bytes.failed || names.failed || !store(elf, bytes.items, &header, sizeof(header), ELF_T_EHDR) ||
	    !store(elf, bytes.items + sizeof(header), sections, sizeof(sections), ELF_T_SHDR))
		return usp_fail_nomem(err);
	usp_blob_adopt(&image, &bytes);
	return usp_elf_open_image(&image, elf->name, NULL, out, err);
}
