/* Sections by name. libelf would unpack one in place, in bytes that are not ours to write, and knows no zstd. */
#include <zlib.h>
#include <zstd.h>

#include "base/cursor.h"
#include "elf/handle.h"
#include "elf/xz.h"

enum {
	BLOCK = 1 << 18,
	COMPRESS_ZSTD = 2
};

Elf_Scn *usp_elf_find_section(const struct usp_elf *elf, const char *name, GElf_Shdr *header)
{
	size_t strings;
	if (elf_getshdrstrndx(elf->libelf, &strings) != 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->libelf, section));)
		if (gelf_getshdr(section, header) &&
		    strcmp(elf_strptr(elf->libelf, strings, header->sh_name) ?: "", name) == 0)
			return section;
	return NULL;
}

static bool unpack_zlib(struct usp_cursor *cur, size_t limit, struct usp_buffer *out)
{
	z_stream stream = { .next_in = (uint8_t *)cur->data + cur->pos, .avail_in = usp_cursor_left(cur) };
	int result = inflateInit(&stream);
	while (result == Z_OK && out->count <= limit && (stream.next_out = (uint8_t *)usp_buffer_reserve(out, BLOCK))) {
		stream.avail_out = BLOCK;
		result = inflate(&stream, Z_NO_FLUSH);
		out->count += BLOCK - stream.avail_out;
	}
	inflateEnd(&stream);
	return result == Z_STREAM_END;
}

static bool unpack_zstd(struct usp_cursor *cur, size_t limit, struct usp_buffer *out)
{
	ZSTD_DCtx *context = ZSTD_createDCtx();
	ZSTD_inBuffer input = { cur->data, cur->size, cur->pos };
	size_t pending = 1;
	for (bool moved = context; moved && (pending || input.pos < input.size) && out->count <= limit;) {
		size_t before = input.pos;
		ZSTD_outBuffer output = { usp_buffer_reserve(out, BLOCK), BLOCK, 0 };
		pending = output.dst ? ZSTD_decompressStream(context, &output, &input) : 1;
		out->count += output.pos;
		moved = !ZSTD_isError(pending) && (output.pos || input.pos > before);
	}
	ZSTD_freeDCtx(context);
	return pending == 0;
}

static enum usp_status unpack(const struct usp_elf *elf, struct usp_cursor cur, bool gnu_style, struct usp_buffer *out,
			      struct usp_error *err)
{
	size_t word = usp_elf_is_64_bit(elf) || gnu_style ? 8 : 4;
	cur.big_endian |= gnu_style; // "ZLIB", then the size.
	uint32_t method = usp_cursor_u32(&cur);
	usp_cursor_bytes(&cur, gnu_style ? 0 : word - 4);
	uint64_t size = usp_cursor_word(&cur, word);
	usp_cursor_bytes(&cur, gnu_style ? 0 : word);
	if (size > USP_ELF_LARGEST_SECTION)
		return usp_fail(err, USP_E_LIMIT, "past the limit of 1 GiB");
	bool whole =
		!cur.failed && (!gnu_style && method == COMPRESS_ZSTD ? unpack_zstd : unpack_zlib)(&cur, size, out);
	if (out->failed)
		return usp_fail_nomem(err);
	return whole && out->count == size ? USP_OK : usp_fail(err, USP_E_CORRUPT, "its compressed data is damaged");
}

static enum usp_status read_packed(struct usp_elf *elf, size_t index, bool gnu_style, struct usp_cursor *cur,
				   struct usp_error *err)
{
	size_t place = 0;
	while (place < elf->unpacked.count && elf->unpacked.items[place].section != index)
		place++;
	if (place == elf->unpacked.count) {
		USP_AUTO_DEINIT(usp_buffer) struct usp_buffer bytes = { 0 };
		USP_TRY(unpack(elf, *cur, gnu_style, &bytes, err));
		if (!usp_vec_push(&elf->unpacked, (struct usp_elf_unpacked){ index, bytes }))
			return usp_fail_nomem(err);
		bytes.items = NULL;
	}
	*cur = usp_cursor_over(elf->unpacked.items[place].bytes.items, elf->unpacked.items[place].bytes.count, false);
	return USP_OK;
}

enum usp_status usp_elf_section(struct usp_elf *elf, const char *name, const void **data, size_t *size,
				struct usp_error *err)
{
	GElf_Shdr header;
	Elf_Scn *section = usp_elf_find_section(elf, name, &header);
	bool gnu_style = !section && usp_starts_with(name, ".debug_");
	if (gnu_style) {
		char other[128];
		snprintf(other, sizeof(other), ".z%s", name + 1);
		section = usp_elf_find_section(elf, other, &header);
	}
	if (!section)
		return usp_fail(err, USP_E_NO_SECTION, "%s: has no section %s", elf->path, name);
	struct usp_cursor whole = usp_cursor_over(elf->data, elf->size, usp_elf_is_big_endian(elf));
	usp_cursor_seek(&whole, header.sh_type == SHT_NOBITS ? 0 : header.sh_offset);
	struct usp_cursor cur = usp_cursor_slice(&whole, header.sh_type == SHT_NOBITS ? 0 : header.sh_size);
	enum usp_status status = cur.failed ? usp_fail(err, USP_E_CORRUPT, "it lies past the end of the file") : USP_OK;
	if (status == USP_OK && cur.size && (gnu_style || (header.sh_flags & SHF_COMPRESSED)))
		status = read_packed(elf, elf_ndxscn(section), gnu_style, &cur, err);
	if (status != USP_OK) {
		usp_error_prefix(err, "%s: section %s", elf->path, name);
		return status;
	}
	*data = cur.data;
	*size = cur.size;
	return USP_OK;
}

enum usp_status usp_elf_mini_debuginfo(struct usp_elf *elf, struct usp_elf **out, struct usp_error *err)
{
	if (!elf->mini) {
		const void *data;
		size_t size;
		USP_TRY(usp_elf_section(elf, ".gnu_debugdata", &data, &size, err));
		USP_AUTO_DEINIT(usp_buffer) struct usp_buffer bytes = { 0 };
		if (!usp_xz_unpack(data, size, USP_ELF_LARGEST_SECTION, &bytes))
			return usp_fail(err, USP_E_CORRUPT, "%s: .gnu_debugdata is damaged, or past the limit of 1 GiB",
					elf->path);
		USP_TRY(usp_elf_open_buffer(&bytes, elf->path, NULL, &elf->mini, err));
	}
	*out = elf->mini;
	return USP_OK;
}
