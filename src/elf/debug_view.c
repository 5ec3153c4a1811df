#include "elf/debug_view.h"

static const char *const wanted[] = {
	".debug_info", ".debug_abbrev", ".debug_line",	   ".debug_line_str", ".debug_str",   ".debug_str_offsets",
	".debug_addr", ".debug_ranges", ".debug_rnglists", ".debug_aranges",  ".debug_types",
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

/** Units state their own address size, so a view is 64-bit whatever the file is. Section 1 has the names. */
struct builder {
	Elf64_Shdr sections[3 + USP_COUNT(wanted)];
	size_t count;
	struct usp_buffer bytes, names;
};

static void builder_init(struct builder *view)
{
	view->sections[1].sh_type = SHT_STRTAB;
	view->count = 2;
	usp_buffer_fill(&view->bytes, 0, sizeof(Elf64_Ehdr) + sizeof(view->sections));
	usp_buffer_char(&view->names, '\0');
}

static void builder_deinit(struct builder *view)
{
	usp_buffer_deinit(&view->bytes);
	usp_buffer_deinit(&view->names);
}

/** Makes a section of the bytes from `offset` on. */
static void add_section(struct builder *view, const char *name, size_t offset)
{
	view->sections[view->count++] = (Elf64_Shdr){ .sh_name = view->names.count,
						      .sh_type = SHT_PROGBITS,
						      .sh_offset = offset,
						      .sh_size = view->bytes.count - offset };
	usp_buffer_append(&view->names, name, strlen(name) + 1);
}

static void add_placeholder(struct builder *view, const char *name)
{
	size_t offset = view->bytes.count;
	usp_buffer_char(&view->bytes, '\0');
	add_section(view, name, offset);
}

static enum usp_status finish(struct builder *view, const struct usp_elf *elf, struct usp_elf **out,
			      struct usp_error *err)
{
	view->sections[1].sh_offset = view->bytes.count;
	view->sections[1].sh_size = view->names.count;
	usp_buffer_append(&view->bytes, view->names.items, view->names.count);
	Elf64_Ehdr header = elf->header;
	header.e_ident[EI_CLASS] = ELFCLASS64;
	header.e_ehsize = header.e_shoff = sizeof(header);
	header.e_phoff = header.e_phnum = 0;
	header.e_shentsize = sizeof(view->sections[0]);
	header.e_shnum = view->count;
	header.e_shstrndx = 1;
	if (view->bytes.failed || view->names.failed ||
	    !store(elf, view->bytes.items, &header, sizeof(header), ELF_T_EHDR) ||
	    !store(elf, view->bytes.items + sizeof(header), view->sections, sizeof(view->sections), ELF_T_SHDR))
		return usp_fail_nomem(err);
	struct usp_blob image = { 0 };
	usp_blob_adopt(&image, &view->bytes);
	return usp_elf_open_image(&image, elf->name, NULL, out, err);
}

enum usp_status usp_elf_debug_view(const struct usp_elf *elf, bool lines, struct usp_elf **out, struct usp_error *err)
{
	// dwz may find only strings to share, and libdw refuses a file that has nothing else.
	bool only_strings = !usp_elf_has_section(elf, ".debug_info");
	struct usp_blob image = { .data = elf->image.data, .size = elf->image.size };
	if (!any_is_packed(elf) && !only_strings)
		return usp_elf_open_image(&image, elf->name, NULL, out, err);

	USP_AUTO_DEINIT(builder) struct builder view = { 0 };
	builder_init(&view);
	for (size_t i = 0; i < USP_COUNT(wanted); i++) {
		struct usp_elf_section section;
		if (!usp_elf_find_section(elf, wanted[i], &section) ||
		    (!lines && strcmp(wanted[i], ".debug_line") == 0))
			continue;
		size_t offset = view.bytes.count;
		USP_TRY(usp_elf_section_copy(elf, &section, &view.bytes, err));
		add_section(&view, wanted[i], offset);
	}
	if (only_strings)
		add_placeholder(&view, ".debug_frame");
	return finish(&view, elf, out, err);
}

enum usp_status usp_elf_view_of(const struct usp_elf *elf, const struct usp_view_section *sections, size_t count,
				struct usp_elf **out, struct usp_error *err)
{
	if (count > USP_COUNT(wanted))
		return usp_fail(err, USP_E_INVALID, "a view of %s has too many sections", elf->name);
	USP_AUTO_DEINIT(builder) struct builder view = { 0 };
	builder_init(&view);
	for (size_t i = 0; i < count; i++)
		add_placeholder(&view, sections[i].name);
	USP_AUTO(usp_elf) struct usp_elf *opened = NULL;
	USP_TRY(finish(&view, elf, &opened, err));
	// libelf lets its user point a section at other bytes, and hands out that same descriptor from then on.
	for (size_t i = 0; i < count; i++) {
		Elf_Data *data = elf_getdata(elf_getscn(opened->libelf, 2 + i), NULL);
		if (!data)
			return usp_fail_nomem(err);
		data->d_buf = (void *)sections[i].data;
		data->d_size = sections[i].size;
	}
	*out = USP_MOVE(opened);
	return USP_OK;
}
