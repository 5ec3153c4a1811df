#include "elf/apk.h"

#include <zip.h>

#include "elf/handle.h"

static enum usp_status read_entry(zip_t *zip, const char *entry, struct usp_buffer *out, struct usp_error *err)
{
	zip_file_t *file = zip_fopen(zip, entry, ZIP_FL_ENC_RAW);
	if (!file)
		return usp_fail(
			err, zip_error_code_zip(zip_get_error(zip)) == ZIP_ER_NOENT ? USP_E_NOT_FOUND : USP_E_CORRUPT,
			"%s", zip_strerror(zip));
	enum {
		BLOCK = 1 << 18
	};
	enum usp_status status = USP_OK;
	for (zip_int64_t count = 1; count > 0 && status == USP_OK; out->count += USP_MAX(count, 0)) {
		char *room = usp_buffer_reserve(out, BLOCK);
		count = room ? zip_fread(file, room, BLOCK) : 0;
		if (!room)
			status = usp_fail_nomem(err);
		else if (count < 0)
			status = usp_fail(err, USP_E_CORRUPT, "%s", zip_file_strerror(file));
		else if (out->count + count > USP_ELF_LARGEST_SECTION)
			status = usp_fail(err, USP_E_LIMIT, "past the limit of 1 GiB");
	}
	zip_fclose(file);
	return status;
}

enum usp_status usp_apk_read(const char *archive, const char *entry, struct usp_buffer *out, struct usp_error *err)
{
	USP_AUTO_CLOSE int fd = -1;
	USP_TRY(usp_file_open(archive, &fd, NULL, err));
	zip_t *zip = zip_fdopen(fd, 0, NULL);
	if (!zip)
		return usp_fail(err, USP_E_CORRUPT, "%s: not a ZIP archive", archive);
	fd = -1;
	enum usp_status status = read_entry(zip, entry, out, err);
	zip_discard(zip);
	if (status != USP_OK)
		usp_error_prefix(err, "%s" USP_APK_SEPARATOR "%s", archive, entry);
	return status;
}
