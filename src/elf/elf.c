/* Opens ELF files, and reads their headers. */
#include <inttypes.h>

#include "elf/apk.h"
#include "elf/handle.h"

bool usp_is_elf(const void *data, size_t size)
{
	return size >= SELFMAG && memcmp(data, ELFMAG, SELFMAG) == 0;
}

bool usp_is_elf_at(int fd, uint64_t offset)
{
	char magic[SELFMAG];
	return pread(fd, magic, sizeof(magic), offset) == sizeof(magic) && usp_is_elf(magic, sizeof(magic));
}

static void find_build_id(struct usp_elf *elf, uint64_t offset, uint64_t size)
{
	if (!elf->build_id.size && offset < elf->size)
		usp_build_id_from_notes(elf->data + offset, USP_MIN(size, elf->size - offset), &elf->build_id, NULL);
}

static bool fits(const struct usp_elf *elf, uint64_t offset, uint64_t size)
{
	return offset <= elf->size && size <= elf->size - offset;
}

static enum usp_status read_headers(struct usp_elf *elf, struct usp_error *err)
{
	if (!usp_is_elf(elf->data, elf->size))
		return usp_fail(err, USP_E_CORRUPT, "%s: not an ELF file", elf->path);
	elf_version(EV_CURRENT);
	elf->libelf = elf_memory((char *)elf->data, elf->size);
	size_t count = 0;
	const GElf_Ehdr *header = elf->libelf ? gelf_getehdr(elf->libelf, &elf->header) : NULL;
	if (!header || elf_getphdrnum(elf->libelf, &count) != 0)
		return usp_fail(err, USP_E_CORRUPT, "%s: malformed ELF header: %s", elf->path, elf_errmsg(-1));
	if (!fits(elf, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize) ||
	    !fits(elf, header->e_phoff, (uint64_t)count * header->e_phentsize))
		return usp_fail(err, USP_E_CORRUPT, "%s: malformed or cut short: its header tables lie past its end",
				elf->path);
	GElf_Shdr section;
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf->libelf, scn));)
		if (gelf_getshdr(scn, &section) && section.sh_type == SHT_NOTE)
			find_build_id(elf, section.sh_offset, section.sh_size);
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr segment;
		if (!gelf_getphdr(elf->libelf, i, &segment))
			return usp_fail(err, USP_E_CORRUPT, "%s: malformed program header: %s", elf->path,
					elf_errmsg(-1));
		if (segment.p_type == PT_NOTE)
			find_build_id(elf, segment.p_offset, segment.p_filesz);
		if (segment.p_type == PT_LOAD && !usp_vec_push(&elf->segments, segment))
			return usp_fail_nomem(err);
	}
	return USP_OK;
}

/* Takes over `source`, which says where the bytes are. */
static enum usp_status open_image(struct usp_elf source, const char *name, const struct usp_build_id *expected,
				  struct usp_elf **out, struct usp_error *err)
{
	USP_AUTO(usp_elf) struct usp_elf *elf = malloc(sizeof(*elf));
	if (!elf) {
		usp_mapped_file_deinit(&source.mapping);
		usp_buffer_deinit(&source.copy);
		return usp_fail_nomem(err);
	}
	*elf = source;
	elf->path = strdup(name);
	if (!elf->path)
		return usp_fail_nomem(err);
	USP_TRY(read_headers(elf, err));
	if (expected && expected->size && !elf->build_id.size)
		return usp_fail(err, USP_E_NO_BUILD_ID, "%s: has no build id", name);
	if (expected && expected->size && !usp_build_id_equal(expected, &elf->build_id))
		return usp_fail(err, USP_E_BUILD_ID_MISMATCH, "%s: has another build id", name);
	*out = USP_MOVE(elf);
	return USP_OK;
}

enum usp_status usp_elf_open_memory(const void *data, size_t size, const struct usp_build_id *expected,
				    struct usp_elf **out, struct usp_error *err)
{
	return open_image((struct usp_elf){ .data = data, .size = size }, "ELF in memory", expected, out, err);
}

enum usp_status usp_elf_open_buffer(struct usp_buffer *bytes, const char *name, const struct usp_build_id *expected,
				    struct usp_elf **out, struct usp_error *err)
{
	struct usp_elf source = { .data = (const uint8_t *)bytes->items,
				  .size = bytes->failed ? 0 : bytes->count,
				  .copy = *bytes };
	*bytes = (struct usp_buffer){ 0 };
	return open_image(source, name, expected, out, err);
}

enum usp_status usp_elf_open_range(const char *path, uint64_t offset, uint64_t size,
				   const struct usp_build_id *expected, struct usp_elf **out, struct usp_error *err)
{
	struct usp_elf source = { 0 };
	USP_TRY(usp_file_map(path, &source.mapping, err));
	if (offset > source.mapping.size || size > source.mapping.size - offset) {
		usp_mapped_file_deinit(&source.mapping);
		return usp_fail(err, USP_E_CORRUPT, "%s: the range at byte %" PRIu64 " lies past its end", path,
				offset);
	}
	source.data = source.mapping.data ? source.mapping.data + offset : NULL;
	source.size = size ? size : source.mapping.size - offset;
	return open_image(source, path, expected, out, err);
}

enum usp_status usp_elf_open(const char *path, const struct usp_build_id *expected, struct usp_elf **out,
			     struct usp_error *err)
{
	const char *mark = strstr(path, USP_APK_SEPARATOR);
	if (!mark || access(path, F_OK) == 0)
		return usp_elf_open_range(path, 0, 0, expected, out, err);
	USP_AUTO_FREE char *archive = strndup(path, mark - path);
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer bytes = { 0 };
	USP_TRY(archive ? usp_apk_read(archive, mark + strlen(USP_APK_SEPARATOR), &bytes, err) : usp_fail_nomem(err));
	return usp_elf_open_buffer(&bytes, path, expected, out, err);
}

void usp_elf_close(struct usp_elf *elf)
{
	if (!elf)
		return;
	usp_elf_close(elf->mini);
	elf_end(elf->libelf);
	USP_FOR_EACH(unpacked, &elf->unpacked)
		usp_buffer_deinit(&unpacked->bytes);
	usp_vec_deinit(&elf->unpacked);
	usp_vec_deinit(&elf->segments);
	usp_arena_deinit(&elf->names);
	usp_mapped_file_deinit(&elf->mapping);
	usp_buffer_deinit(&elf->copy);
	free(elf->path);
	free(elf);
}

const void *usp_elf_bytes(const struct usp_elf *elf, size_t *size)
{
	*size = elf->size;
	return elf->data;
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
		return usp_fail(err, USP_E_NO_BUILD_ID, "%s: has no build id", elf->path);
	*out = elf->build_id;
	return USP_OK;
}

bool usp_elf_min_executable(const struct usp_elf *elf, uint64_t *vaddr, uint64_t *offset)
{
	const GElf_Phdr *lowest = NULL;
	USP_FOR_EACH(segment, &elf->segments)
		if ((segment->p_flags & PF_X) && (!lowest || segment->p_vaddr < lowest->p_vaddr))
			lowest = segment;
	*vaddr = lowest ? lowest->p_vaddr : 0;
	*offset = lowest ? lowest->p_offset : 0;
	return lowest;
}

const GElf_Phdr *usp_elf_segment_at(const struct usp_elf *elf, uint64_t value, bool is_offset)
{
	const GElf_Phdr *found = NULL;
	USP_FOR_EACH(segment, &elf->segments)
		if (value - (is_offset ? segment->p_offset : segment->p_vaddr) < segment->p_filesz &&
		    (!found || (segment->p_flags & PF_X)))
			found = segment;
	return found;
}
