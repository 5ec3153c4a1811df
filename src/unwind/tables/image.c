#include "unwind/tables/image.h"

#include "unwind/pages.h"

/** Reads a member of an ELF structure of either class, from bytes that are known to hold it. */
#define FIELD(image, bytes, type, member)                                                              \
	((image)->arch->word_size == 8                                                                 \
		 ? load((bytes) + offsetof(Elf64_##type, member), sizeof(((Elf64_##type *)0)->member)) \
		 : load((bytes) + offsetof(Elf32_##type, member), sizeof(((Elf32_##type *)0)->member)))
#define SIZE_OF(image, type) ((image)->arch->word_size == 8 ? sizeof(Elf64_##type) : sizeof(Elf32_##type))

static inline uint64_t load(const uint8_t *bytes, size_t width)
{
	if (width == 2)
		return usp_load_u16(bytes, false);
	return width == 4 ? usp_load_u32(bytes, false) : usp_load_u64(bytes, false);
}

/** NULL unless the whole array lies within the file. */
static const uint8_t *file_array(const struct usp_image *image, uint64_t offset, uint64_t count, size_t width)
{
	struct usp_cursor cur = usp_cursor_over(image->data, image->size, false);
	usp_cursor_seek(&cur, offset);
	return usp_cursor_array(&cur, count, width);
}

bool usp_image_init(struct usp_image *image, const void *data, size_t size)
{
	const uint8_t *header = data;
	*image = (struct usp_image){ .data = header, .size = size };
	if (size < sizeof(Elf64_Ehdr) || memcmp(header, ELFMAG, SELFMAG) != 0 || header[EI_DATA] != ELFDATA2LSB)
		return false;
	image->arch = usp_arch_by_machine(usp_load_u16(header + offsetof(Elf64_Ehdr, e_machine), false));
	if (!image->arch || header[EI_CLASS] != (image->arch->word_size == 8 ? ELFCLASS64 : ELFCLASS32))
		return false;
	image->entry = FIELD(image, header, Ehdr, e_entry) & image->arch->code_mask;
	image->segment_count = FIELD(image, header, Ehdr, e_phnum);
	image->segments =
		file_array(image, FIELD(image, header, Ehdr, e_phoff), image->segment_count, SIZE_OF(image, Phdr));
	return !image->segment_count ||
	       (image->segments && FIELD(image, header, Ehdr, e_phentsize) == SIZE_OF(image, Phdr));
}

bool usp_image_header_address(const struct usp_image *image, uint64_t *out)
{
	// It need not be in the first segment: a section can be given any address.
	uint64_t lowest_offset = UINT64_MAX;
	for (size_t i = 0; i < image->segment_count; i++) {
		struct usp_segment segment = usp_image_segment(image, i);
		if (segment.type == PT_LOAD && segment.file_size && segment.offset < lowest_offset) {
			lowest_offset = segment.offset;
			*out = segment.address - segment.offset;
		}
		if (!lowest_offset)
			break;
	}
	return lowest_offset != UINT64_MAX;
}

bool usp_image_init_loaded(struct usp_image *image, const void *header, size_t size)
{
	uint64_t own_address = 0;
	if (!usp_image_init(image, header, size) || image->arch != usp_arch_host() ||
	    !usp_image_header_address(image, &own_address))
		return false;
	image->bias = (uintptr_t)header - own_address;
	image->loaded = true;
	return true;
}

struct usp_segment usp_image_segment(const struct usp_image *image, size_t index)
{
	const uint8_t *bytes = image->segments + index * SIZE_OF(image, Phdr);
	return (struct usp_segment){
		.type = FIELD(image, bytes, Phdr, p_type),
		.flags = FIELD(image, bytes, Phdr, p_flags),
		.offset = FIELD(image, bytes, Phdr, p_offset),
		.address = FIELD(image, bytes, Phdr, p_vaddr),
		.file_size = FIELD(image, bytes, Phdr, p_filesz),
		.memory_size = FIELD(image, bytes, Phdr, p_memsz),
		.alignment = FIELD(image, bytes, Phdr, p_align),
	};
}

bool usp_image_find_segment(const struct usp_image *image, uint32_t type, struct usp_segment *out)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		*out = usp_image_segment(image, i);
		if (out->type == type)
			return true;
	}
	return false;
}

bool usp_image_find_load(const struct usp_image *image, uint64_t address, struct usp_segment *out)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		*out = usp_image_segment(image, i);
		if (out->type == PT_LOAD && address - out->address < out->file_size)
			return true;
	}
	return false;
}

bool usp_image_is_code(const struct usp_image *image, uint64_t address)
{
	struct usp_segment segment;
	return usp_image_find_load(image, address, &segment) && (segment.flags & PF_X);
}

bool usp_image_bias_at(const struct usp_image *image, uint64_t address, uint64_t offset, uint64_t *bias)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		struct usp_segment segment = usp_image_segment(image, i);
		if (segment.type == PT_LOAD && (segment.flags & PF_X) && offset - segment.offset < segment.file_size) {
			*bias = address - offset + segment.offset - segment.address;
			return true;
		}
	}
	return false;
}

bool usp_image_bias(const struct usp_image *image, uint64_t start, uint64_t offset, uint64_t *bias)
{
	// A mapping starts at a page boundary, so up to a page before its segment, whose file page another may share.
	uint64_t best = UINT64_MAX;
	for (size_t i = 0; i < image->segment_count; i++) {
		struct usp_segment segment = usp_image_segment(image, i);
		if (segment.type != PT_LOAD || !(segment.flags & PF_X))
			continue;
		bool inside = offset - segment.offset < segment.file_size;
		if (!inside && segment.offset - offset >= USP_MAX_PAGE)
			continue;
		// The segment that starts in the mapping's first page goes before one that only ends there.
		uint64_t distance = inside && offset != segment.offset ? USP_MIN_PAGE - 1 : segment.offset - offset;
		if (distance < best) {
			best = distance;
			*bias = start - offset + segment.offset - segment.address;
		}
	}
	return best != UINT64_MAX;
}

struct usp_span usp_image_bytes(const struct usp_image *image, uint64_t address)
{
	struct usp_segment segment;
	if (!usp_image_find_load(image, address, &segment) || (image->loaded && !(segment.flags & PF_R)))
		return (struct usp_span){ 0 };
	uint64_t skipped = address - segment.address, size = segment.file_size - skipped;
	if (image->loaded)
		return (struct usp_span){ (const uint8_t *)(uintptr_t)(image->bias + address), size, address };
	if (segment.offset > image->size || skipped >= image->size - segment.offset)
		return (struct usp_span){ 0 };
	size_t offset = segment.offset + skipped;
	return (struct usp_span){ image->data + offset, USP_MIN(size, image->size - offset), address };
}

static struct usp_span contents(const struct usp_image *image, const struct usp_segment *segment)
{
	struct usp_span span = usp_image_bytes(image, segment->address);
	span.size = USP_MIN(span.size, segment->file_size);
	return span;
}

struct usp_span usp_image_segment_bytes(const struct usp_image *image, uint32_t type)
{
	struct usp_segment segment;
	return usp_image_find_segment(image, type, &segment) ? contents(image, &segment) : (struct usp_span){ 0 };
}

static struct usp_span section_contents(const struct usp_image *image, const uint8_t *section)
{
	uint64_t size = FIELD(image, section, Shdr, sh_size);
	const uint8_t *data = file_array(image, FIELD(image, section, Shdr, sh_offset), size, 1);
	if (!data || FIELD(image, section, Shdr, sh_type) == SHT_NOBITS ||
	    (FIELD(image, section, Shdr, sh_flags) & SHF_COMPRESSED))
		return (struct usp_span){ 0 };
	return (struct usp_span){ data, size, FIELD(image, section, Shdr, sh_addr) };
}

struct usp_span usp_image_section(const struct usp_image *image, const char *name)
{
	size_t width = SIZE_OF(image, Shdr), length = strlen(name) + 1;
	uint64_t count = FIELD(image, image->data, Ehdr, e_shnum);
	uint64_t names_index = FIELD(image, image->data, Ehdr, e_shstrndx);
	const uint8_t *sections = file_array(image, FIELD(image, image->data, Ehdr, e_shoff), count, width);
	if (image->loaded || !sections || names_index >= count)
		return (struct usp_span){ 0 };
	struct usp_span names = section_contents(image, sections + names_index * width);
	for (size_t i = 0; i < count; i++) {
		struct usp_cursor cur = usp_span_cursor(names);
		usp_cursor_seek(&cur, FIELD(image, sections + i * width, Shdr, sh_name));
		const uint8_t *found = usp_cursor_bytes(&cur, length);
		if (found && memcmp(found, name, length) == 0)
			return section_contents(image, sections + i * width);
	}
	return (struct usp_span){ 0 };
}

struct usp_span usp_image_build_id(const struct usp_image *image)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		struct usp_segment segment = usp_image_segment(image, i);
		if (segment.type != PT_NOTE)
			continue;
		size_t alignment = segment.alignment == 8 ? 8 : 4;
		for (struct usp_cursor cur = usp_span_cursor(contents(image, &segment)); usp_cursor_left(&cur);) {
			uint32_t name_size = usp_cursor_u32(&cur), size = usp_cursor_u32(&cur);
			uint32_t type = usp_cursor_u32(&cur);
			const uint8_t *name = usp_cursor_bytes(&cur, name_size);
			usp_cursor_seek(&cur, usp_align_up(cur.pos, alignment));
			const uint8_t *id = usp_cursor_bytes(&cur, size);
			if (name && id && type == NT_GNU_BUILD_ID && name_size == 4 && memcmp(name, "GNU", 4) == 0)
				return (struct usp_span){ id, size, 0 };
			usp_cursor_seek(&cur, usp_align_up(cur.pos, alignment));
		}
	}
	return (struct usp_span){ 0 };
}

bool usp_image_starts_process(const struct usp_image *image)
{
	struct usp_segment interpreter;
	if (usp_image_find_segment(image, PT_INTERP, &interpreter))
		return true;
	struct usp_cursor cur = usp_span_cursor(usp_image_segment_bytes(image, PT_DYNAMIC));
	for (uint64_t tag; (tag = usp_cursor_word(&cur, image->arch->word_size)) != DT_NULL;) {
		if (tag == DT_NEEDED)
			return false;
		usp_cursor_word(&cur, image->arch->word_size);
	}
	return image->entry != 0;
}
