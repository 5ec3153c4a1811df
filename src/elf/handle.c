#include "elf/handle.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/cursor.h"
#include "unwind/tables/image.h"

bool usp_is_elf(const void *data, size_t size)
{
	return size >= SELFMAG && memcmp(data, ELFMAG, SELFMAG) == 0;
}

bool usp_is_elf_at(int fd, uint64_t offset)
{
	char magic[SELFMAG];
	return USP_RETRY(pread(fd, magic, sizeof(magic), (off_t)offset)) == SELFMAG && usp_is_elf(magic, sizeof(magic));
}

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static bool fits(const struct usp_elf *elf, uint64_t offset, uint64_t size)
{
	return offset <= elf->image.size && size <= elf->image.size - offset;
}

static void read_notes(struct usp_elf *elf, uint64_t offset, uint64_t size)
{
	if (!elf->build_id.size && fits(elf, offset, size))
		usp_build_id_from_notes(elf->image.data + offset, size, &elf->build_id, NULL);
}

/** libelf keeps its error codes to itself, so errno, cleared before the call, tells a lack of memory from bad data. */
static enum usp_status refuse(const struct usp_elf *elf, const char *part, struct usp_error *err)
{
	if (errno == ENOMEM)
		return usp_fail_nomem(err);
	return usp_fail(err, USP_E_CORRUPT, "%s: malformed %s", elf->name, part);
}

static enum usp_status read_header(struct usp_elf *elf, struct usp_error *err)
{
	if (!usp_is_elf(elf->image.data, elf->image.size))
		return usp_fail(err, USP_E_CORRUPT, "%s: not an ELF file", elf->name);
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_libelf);
	errno = 0;
	// libelf writes to the image only in calls that change a file, such as elf_compress, and we make none.
	elf->libelf = elf_memory((char *)elf->image.data, elf->image.size);
	if (!elf->libelf || !gelf_getehdr(elf->libelf, &elf->header))
		return refuse(elf, "ELF header", err);
	const GElf_Ehdr *header = &elf->header;
	if (!fits(elf, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize))
		return usp_fail(err, USP_E_CORRUPT, "%s: section headers at byte %" PRIu64 " run past the file's end",
				elf->name, header->e_shoff);
	// The first use of a section loads the headers of all. Later, a failure would look like a file without
	// sections.
	struct usp_elf_section first = { 0 };
	if (elf_getshdrstrndx(elf->libelf, &elf->section_names) != 0 ||
	    (!usp_elf_next_section(elf, &first) && errno == ENOMEM))
		return refuse(elf, "section headers", err);
	return USP_OK;
}

static enum usp_status read_segments(struct usp_elf *elf, struct usp_error *err)
{
	size_t count = 0;
	errno = 0;
	if (elf->header.e_phnum && elf_getphdrnum(elf->libelf, &count) != 0)
		return refuse(elf, "program headers", err);
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		if (!gelf_getphdr(elf->libelf, (int)i, &header))
			return refuse(elf, "program headers", err);
		if (header.p_type == PT_NOTE)
			read_notes(elf, header.p_offset, header.p_filesz);
		struct usp_elf_segment segment = { header.p_vaddr, header.p_offset, header.p_filesz, header.p_memsz,
						   header.p_flags & PF_X };
		if (header.p_type == PT_LOAD && !usp_vec_push(&elf->segments, segment))
			return usp_fail_nomem(err);
	}
	return USP_OK;
}

static bool open_section(struct usp_elf *elf, const char *name, struct usp_cursor *out)
{
	const void *data;
	size_t size;
	if (!usp_elf_has_section(elf, name) || usp_elf_section(elf, name, &data, &size, NULL) != USP_OK)
		return false;
	*out = usp_cursor_over(data, size, usp_elf_is_big_endian(elf));
	return true;
}

static bool read_id(struct usp_cursor *cur, uint64_t size, struct usp_build_id *out)
{
	const uint8_t *bytes = usp_cursor_bytes(cur, size);
	if (!bytes || !size)
		return false;
	*out = (struct usp_build_id){ .size = USP_MIN(size, sizeof(out->bytes)) };
	memcpy(out->bytes, bytes, out->size);
	return true;
}

/** DWARF 5's .debug_sup. The supplement has one too, with the same checksum, in place of a build id. */
static bool read_debug_sup(struct usp_elf *elf, bool of_supplement, const char **name, struct usp_build_id *id)
{
	struct usp_cursor cur;
	if (!open_section(elf, ".debug_sup", &cur))
		return false;
	usp_cursor_u16(&cur); // The version.
	bool is_supplement = usp_cursor_u8(&cur);
	*name = usp_cursor_string(&cur);
	return is_supplement == of_supplement && read_id(&cur, usp_cursor_uleb(&cur), id);
}

bool usp_elf_supplement_link(struct usp_elf *elf, const char **name, struct usp_build_id *id)
{
	struct usp_cursor cur;
	if (!open_section(elf, ".gnu_debugaltlink", &cur))
		return read_debug_sup(elf, false, name, id);
	*name = usp_cursor_string(&cur);
	return read_id(&cur, usp_cursor_left(&cur), id);
}

struct usp_build_id usp_elf_identity(const struct usp_elf *elf)
{
	struct usp_image image;
	if (elf->build_id.size || !usp_image_init(&image, elf->image.data, elf->image.size))
		return elf->build_id;
	struct usp_digest digest = usp_digest_of(&image, elf->image.mapped.data != NULL);
	return usp_identity_from_digest(&digest);
}

static enum usp_status check_digest(const struct usp_elf *elf, const struct usp_digest *expected, struct usp_error *err)
{
	struct usp_image image;
	struct usp_digest found = { 0 };
	if (expected->code && usp_image_init(&image, elf->image.data, elf->image.size))
		found = usp_digest_of(&image, elf->image.mapped.data != NULL);
	if (usp_digest_matches(expected, &found))
		return USP_OK;
	return usp_fail(err, USP_E_BUILD_ID_MISMATCH, "%s is not the build that was recorded", elf->name);
}

static enum usp_status check_build_id(const struct usp_elf *elf, const struct usp_build_id *expected,
				      struct usp_error *err)
{
	if (!expected || !expected->size || usp_build_id_equal(expected, &elf->build_id))
		return USP_OK;
	struct usp_digest digest;
	if (usp_identity_is_digest(expected, &digest))
		return check_digest(elf, &digest, err);
	char wanted[USP_BUILD_ID_TEXT_SIZE], found[USP_BUILD_ID_TEXT_SIZE];
	usp_build_id_text(expected, wanted);
	if (!elf->build_id.size)
		return usp_fail(err, USP_E_NO_BUILD_ID, "%s has no build id, where %s is expected", elf->name, wanted);
	return usp_fail(err, USP_E_BUILD_ID_MISMATCH, "%s has build id %s, where %s is expected", elf->name,
			usp_build_id_text(&elf->build_id, found), wanted);
}

enum usp_status usp_elf_open_image(struct usp_blob *image, const char *name, const struct usp_build_id *expected,
				   struct usp_elf **out, struct usp_error *err)
{
	USP_AUTO(usp_elf) struct usp_elf *elf = calloc(1, sizeof(*elf));
	if (!elf) {
		usp_blob_deinit(image);
		return usp_fail_nomem(err);
	}
	elf->image = *image;
	*image = (struct usp_blob){ 0 };
	elf->name = strdup(name);
	if (!elf->name)
		return usp_fail_nomem(err);
	USP_TRY(read_header(elf, err));
	// Sections first: a separate debug file keeps program headers whose offsets no longer hold.
	for (struct usp_elf_section section = { 0 }; !elf->build_id.size && usp_elf_next_section(elf, &section);)
		if (section.header.sh_type == SHT_NOTE)
			read_notes(elf, section.header.sh_offset, section.header.sh_size);
	struct usp_elf_section text;
	elf->has_code = !usp_elf_find_section(elf, ".text", &text) || text.header.sh_type != SHT_NOBITS;
	USP_TRY(read_segments(elf, err));
	const char *link;
	if (!elf->build_id.size)
		read_debug_sup(elf, true, &link, &elf->build_id);
	USP_TRY(check_build_id(elf, expected, err));
	*out = USP_MOVE(elf);
	return USP_OK;
}

enum usp_status usp_elf_open(const char *path, const struct usp_build_id *expected, struct usp_elf **out,
			     struct usp_error *err)
{
	return usp_elf_open_range(path, 0, 0, expected, out, err);
}

enum usp_status usp_elf_open_range(const char *path, uint64_t offset, uint64_t size,
				   const struct usp_build_id *expected, struct usp_elf **out, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_blob) struct usp_blob image = { 0 };
	USP_TRY(usp_blob_open(path, &image, err));
	if (offset > image.size || size > image.size - offset)
		return usp_fail(err, USP_E_IO, "%s: the range at byte %" PRIu64 " runs past the file's end", path,
				offset);
	if (offset)
		image.data += offset;
	image.size = size ? size : image.size - offset;
	return usp_elf_open_image(&image, path, expected, out, err);
}

enum usp_status usp_elf_open_memory(const void *data, size_t size, const struct usp_build_id *expected,
				    struct usp_elf **out, struct usp_error *err)
{
	struct usp_blob image = { .data = data, .size = size };
	return usp_elf_open_image(&image, "the image in memory", expected, out, err);
}

void usp_elf_destroy(struct usp_elf *elf)
{
	if (!elf)
		return;
	usp_elf_destroy(elf->mini);
	USP_FOR_EACH(unpacked, &elf->unpacked)
		usp_buffer_deinit(&unpacked->contents);
	usp_vec_deinit(&elf->unpacked);
	usp_vec_deinit(&elf->segments);
	elf_end(elf->libelf);
	usp_blob_deinit(&elf->image);
	free(elf->name);
	free(elf);
}

const void *usp_elf_bytes(const struct usp_elf *elf, size_t *size)
{
	*size = elf->image.size;
	return elf->image.data;
}

unsigned usp_elf_machine(const struct usp_elf *elf)
{
	return elf->header.e_machine;
}

bool usp_elf_is_64_bit(const struct usp_elf *elf)
{
	return elf->header.e_ident[EI_CLASS] == ELFCLASS64;
}

bool usp_elf_is_big_endian(const struct usp_elf *elf)
{
	return elf->header.e_ident[EI_DATA] == ELFDATA2MSB;
}

enum usp_status usp_elf_build_id(const struct usp_elf *elf, struct usp_build_id *out, struct usp_error *err)
{
	if (!elf->build_id.size)
		return usp_fail(err, USP_E_NO_BUILD_ID, "%s has no build id", elf->name);
	*out = elf->build_id;
	return USP_OK;
}

bool usp_elf_min_executable(const struct usp_elf *elf, uint64_t *vaddr, uint64_t *offset)
{
	const struct usp_elf_segment *lowest = NULL;
	USP_FOR_EACH(segment, &elf->segments)
		if (segment->executable && (!lowest || segment->vaddr < lowest->vaddr))
			lowest = segment;
	*vaddr = lowest ? lowest->vaddr : 0;
	*offset = lowest ? lowest->offset : 0;
	return lowest != NULL;
}

const struct usp_elf_segment *usp_elf_segment_at_offset(const struct usp_elf *elf, uint64_t offset)
{
	USP_FOR_EACH(segment, &elf->segments)
		if (offset - segment->offset < segment->file_size)
			return segment;
	return NULL;
}

const struct usp_elf_segment *usp_elf_segment_at_address(const struct usp_elf *elf, uint64_t vaddr)
{
	USP_FOR_EACH(segment, &elf->segments)
		if (vaddr - segment->vaddr < segment->memory_size)
			return segment;
	return NULL;
}
