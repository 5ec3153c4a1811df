/* The metadata file: its packets, and which language it is in. */
#include "base/cursor.h"
#include "base/file.h"
#include "ctf/schema.h"

enum {
	LARGEST_METADATA = 64 << 20,
	PACKET_MAGIC = 0x75d11d57,
};

/* Appends the content of the packet at the cursor. Returns what is wrong with it, or NULL. */
static const char *unpack(struct usp_cursor *cur, struct usp_buffer *text)
{
	size_t start = cur->pos;
	uint32_t magic = usp_cursor_u32(cur);
	const uint8_t *uuid = usp_cursor_bytes(cur, 16);
	usp_cursor_u32(cur); // Checksum.
	uint32_t content_bits = usp_cursor_u32(cur), packet_bits = usp_cursor_u32(cur);
	uint16_t compression_and_encryption = usp_cursor_u16(cur);
	usp_cursor_u8(cur); // Checksum scheme.
	uint8_t major = usp_cursor_u8(cur), minor = usp_cursor_u8(cur);
	if (major == 2)
		usp_cursor_bytes(cur, 7);
	if (cur->failed || !uuid)
		return "its header is cut short";
	if (magic != PACKET_MAGIC)
		return "its magic number is wrong";
	if (memcmp(uuid, cur->data + 4, 16) != 0)
		return "its UUID is not that of the first packet";
	if (compression_and_encryption)
		return "it is compressed or encrypted";
	if (!(major == 1 && minor == 8) && !(major == 2 && minor == 0))
		return "its version is neither 1.8 nor 2.0";
	size_t header = cur->pos - start;
	if (content_bits % 8 || packet_bits % 8 || content_bits > packet_bits || content_bits / 8 < header)
		return "its sizes do not fit together";
	const uint8_t *content = usp_cursor_bytes(cur, content_bits / 8 - header);
	if (!content)
		return "its content is cut short";
	usp_buffer_append(text, content, content_bits / 8 - header);
	size_t padding = (packet_bits - content_bits) / 8;
	usp_cursor_bytes(cur, USP_MIN(padding, usp_cursor_left(cur)));
	return NULL;
}

/* Such as the newline that an editor adds. */
static bool only_blanks_left(struct usp_cursor cur)
{
	while (usp_cursor_left(&cur))
		if (!strchr(" \t\r\n", usp_cursor_u8(&cur)))
			return false;
	return true;
}

enum usp_status usp_ctf_read_metadata(const char *path, struct usp_buffer *text, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_mapped_file) struct usp_mapped_file file = { 0 };
	USP_TRY(usp_file_map(path, &file, err));
	if (file.size > LARGEST_METADATA)
		return usp_fail(err, USP_E_LIMIT, "%s: metadata is larger than the limit of 64 MiB", path);
	bool big_endian = file.size >= 4 && usp_load_u32(file.data, true) == PACKET_MAGIC;
	if (file.size >= 4 && usp_load_u32(file.data, big_endian) == PACKET_MAGIC) {
		for (struct usp_cursor cur = usp_cursor_over(file.data, file.size, big_endian);
		     !only_blanks_left(cur);) {
			size_t start = cur.pos;
			const char *fault = unpack(&cur, text);
			if (fault)
				return usp_fail(err, USP_E_CORRUPT, "%s: packet at byte %zu: %s", path, start, fault);
		}
	} else {
		usp_buffer_append(text, file.data, file.size);
	}
	usp_buffer_string(text);
	return text->failed ? usp_fail_nomem(err) : USP_OK;
}

enum usp_status usp_ctf_parse_metadata(struct ctf_schema *schema, struct usp_buffer *text, struct usp_error *err)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	const char *start = usp_buffer_string(text), *end = start + text->count;
	start += usp_starts_with(start, byte_order_mark) ? strlen(byte_order_mark) : 0;
	while (end > start && !end[-1])
		end--;
	schema->version = start[strspn(start, " \t\r\n")] == CTF_FRAGMENT_START ? 2 : 1;
	USP_TRY((schema->version == 2 ? usp_ctf_parse_json : usp_ctf_parse_tsdl)(schema, start, end - start, err));
	return usp_ctf_link(schema, err);
}
