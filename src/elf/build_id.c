#include <elf.h>
#include <unspool/elf.h>

#include "base/cursor.h"
#include "base/file.h"

bool usp_build_id_equal(const struct usp_build_id *a, const struct usp_build_id *b)
{
	for (size_t i = 0; i < sizeof(a->bytes); i++)
		if ((i < a->size ? a->bytes[i] : 0) != (i < b->size ? b->bytes[i] : 0))
			return false;
	return true;
}

/* Sets cur->failed if the bytes are no notes in its byte order. */
static bool find_note(struct usp_cursor *cur, struct usp_build_id *out)
{
	while (usp_cursor_left(cur)) {
		uint32_t name_size = usp_cursor_u32(cur), size = usp_cursor_u32(cur), type = usp_cursor_u32(cur);
		const uint8_t *name = usp_cursor_bytes(cur, usp_align_up(name_size, 4)),
			      *bytes = usp_cursor_bytes(cur, size);
		if (name && bytes && size && type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(name, ELF_NOTE_GNU, name_size)) {
			*out = (struct usp_build_id){ .size = USP_MIN(size, sizeof(out->bytes)) };
			memcpy(out->bytes, bytes, out->size);
			return true;
		}
		usp_cursor_bytes(cur, USP_MIN(-size % 4, usp_cursor_left(cur)));
	}
	return false;
}

enum usp_status usp_build_id_from_notes(const void *notes, size_t size, struct usp_build_id *out, struct usp_error *err)
{
	struct usp_cursor little = usp_cursor_over(notes, size, false), big = usp_cursor_over(notes, size, true);
	if (find_note(&little, out) || find_note(&big, out))
		return USP_OK;
	if (little.failed && big.failed)
		return usp_fail(err, USP_E_CORRUPT, "malformed ELF notes");
	return usp_fail(err, USP_E_NO_BUILD_ID, "the notes have no build id");
}

enum usp_status usp_build_id_from_note_file(const char *path, struct usp_build_id *out, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer notes = { 0 };
	USP_TRY(usp_file_read(path, 1 << 20, &notes, err));
	enum usp_status status = usp_build_id_from_notes(notes.items, notes.count, out, err);
	if (status != USP_OK)
		usp_error_prefix(err, "%s", path);
	return status;
}
