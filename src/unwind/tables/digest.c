#include "unwind/tables/digest.h"

#include <sys/mman.h>

#include "unwind/tables/image.h"

enum {
	GO_BUILD_ID_NOTE = 4,
	LANES = 4,
	PIECE_SIZE = 4 << 20,
};

static const uint8_t mark[] = { 0xd1, 0x9e, 0x57, 0x00 };

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}

/* The tracer has only libc, which has no hash. The lanes do not wait for each other, so this keeps up with memory. */
static uint64_t hash_bytes(uint64_t hash, const uint8_t *data, size_t size)
{
	uint64_t lanes[LANES] = { 1, 2, 3, 4 };
	size_t at = 0;
	for (; size - at >= sizeof(lanes); at += sizeof(lanes))
		for (size_t i = 0; i < LANES; i++)
			lanes[i] = mix(lanes[i], usp_load_u64(data + at + i * sizeof(*lanes), false));
	for (size_t i = 0; i < LANES; i++)
		hash = mix(hash, lanes[i]);
	for (; at < size; at++)
		hash = mix(hash, data[at]);
	return mix(hash, size);
}

/* Pages that have been read would otherwise count as ours: a hundred megabytes for a compiler. */
static void release(const uint8_t *data, size_t size)
{
	size_t lead = (uintptr_t)data % getpagesize();
	madvise((void *)(data - lead), lead + size, MADV_DONTNEED);
}

static uint64_t hash_range(uint64_t hash, const uint8_t *data, size_t size, bool is_mapped)
{
	for (size_t at = 0; at < size; at += PIECE_SIZE) {
		size_t length = USP_MIN(size - at, (size_t)PIECE_SIZE);
		hash = hash_bytes(hash, data + at, length);
		if (is_mapped)
			release(data + at, length);
	}
	return hash;
}

static uint32_t short_part(uint64_t hash)
{
	return (uint32_t)(hash >> 32) ?: 1;
}

/* The go command's id is hashes with slashes between them. Other build systems put a fixed word there. */
static struct usp_span go_build_id(const struct usp_image *file)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		struct usp_segment segment = usp_image_segment(file, i);
		if (segment.type != PT_NOTE)
			continue;
		struct usp_cursor cur = usp_span_cursor(usp_image_bytes(file, segment.address));
		uint32_t name_size = usp_cursor_u32(&cur), size = usp_cursor_u32(&cur), type = usp_cursor_u32(&cur);
		const uint8_t *name = usp_cursor_bytes(&cur, 4), *id = usp_cursor_bytes(&cur, size);
		if (name && id && type == GO_BUILD_ID_NOTE && name_size == 4 && memcmp(name, "Go\0", 4) == 0 &&
		    memchr(id, '/', size))
			return (struct usp_span){ id, size, 0 };
	}
	return (struct usp_span){ 0 };
}

static uint64_t hash_code(const struct usp_image *file, bool is_mapped)
{
	// The rest of the ELF header says where the sections are, which strip changes.
	size_t header_size = file->arch->word_size == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
	uint64_t hash = hash_bytes(file->entry, file->data, EI_NIDENT);
	for (size_t i = 0; i < file->segment_count; i++) {
		struct usp_segment segment = usp_image_segment(file, i);
		bool is_data = (segment.flags & (PF_W | PF_X)) == PF_W;
		if (segment.type != PT_LOAD || is_data || segment.offset > file->size)
			continue;
		uint64_t end = segment.offset + USP_MIN(segment.file_size, file->size - segment.offset);
		uint64_t start = USP_MIN(USP_MAX(segment.offset, header_size), end);
		hash = hash_range(mix(hash, segment.address), file->data + start, end - start, is_mapped);
	}
	return hash;
}

/* A sum, since the tools that rewrite a symbol table also reorder it. */
static uint32_t hash_symbols(const struct usp_image *file)
{
	struct usp_cursor table = usp_span_cursor(usp_image_section(file, ".symtab"));
	struct usp_span names = usp_image_section(file, ".strtab");
	bool wide = file->arch->word_size == 8;
	uint64_t sum = 0;
	for (const uint8_t *entry; (entry = usp_cursor_bytes(&table, wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)));) {
		uint32_t name = usp_load_u32(entry, false);
		uint8_t info = entry[wide ? offsetof(Elf64_Sym, st_info) : offsetof(Elf32_Sym, st_info)];
		uint64_t address = wide ? usp_load_u64(entry + offsetof(Elf64_Sym, st_value), false)
					: usp_load_u32(entry + offsetof(Elf32_Sym, st_value), false);
		if (ELF64_ST_TYPE(info) != STT_FUNC || !address || name >= names.size)
			continue;
		const uint8_t *text = names.data + name;
		sum += hash_bytes(address, text, strnlen((const char *)text, names.size - name));
	}
	return sum ? short_part(sum) : 0;
}

static uint32_t hash_debug(const struct usp_image *file, bool is_mapped)
{
	static const char *const names[] = { ".debug_str", ".debug_line" };
	uint64_t hash = 0;
	for (size_t i = 0; i < USP_COUNT(names); i++) {
		struct usp_span section = usp_image_section(file, names[i]);
		if (!section.size)
			return 0;
		hash = hash_range(hash, section.data, section.size, is_mapped);
	}
	return short_part(hash);
}

struct usp_digest usp_digest_of(const struct usp_image *file, bool is_mapped)
{
	struct usp_span go = go_build_id(file);
	if (go.size)
		return (struct usp_digest){ .code = hash_bytes(0, go.data, go.size) ?: 1 };
	struct usp_digest digest = { hash_code(file, is_mapped) ?: 1, hash_symbols(file), hash_debug(file, is_mapped) };
	if (is_mapped)
		release(file->data, file->size); // The symbols, and what the kernel mapped around each piece.
	return digest;
}

static bool parts_agree(uint32_t a, uint32_t b)
{
	return a == b || !a || !b;
}

bool usp_digest_matches(const struct usp_digest *a, const struct usp_digest *b)
{
	return a->code && a->code == b->code && parts_agree(a->symbols, b->symbols) && parts_agree(a->debug, b->debug);
}

void usp_digest_pack(const struct usp_digest *digest, uint8_t out[USP_PACKED_DIGEST_SIZE])
{
	uint64_t words[] = { digest->code, (uint64_t)digest->debug << 32 | digest->symbols };
	memcpy(out, mark, sizeof(mark));
	for (size_t i = 0; i < sizeof(words); i++)
		out[sizeof(mark) + i] = words[i / 8] >> (i % 8 * 8);
}

bool usp_digest_unpack(const uint8_t *bytes, size_t size, struct usp_digest *out)
{
	if (size != USP_PACKED_DIGEST_SIZE || memcmp(bytes, mark, sizeof(mark)) != 0)
		return false;
	struct usp_cursor cur = usp_cursor_over(bytes + sizeof(mark), size - sizeof(mark), false);
	out->code = usp_cursor_u64(&cur);
	out->symbols = usp_cursor_u32(&cur);
	out->debug = usp_cursor_u32(&cur);
	return true;
}
