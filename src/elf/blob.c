#include "elf/blob.h"

#include "elf/zip.h"

void usp_blob_deinit(struct usp_blob *image)
{
	usp_mapped_file_deinit(&image->mapped);
	free(image->owned);
	*image = (struct usp_blob){ 0 };
}

void usp_blob_adopt(struct usp_blob *image, struct usp_buffer *buffer)
{
	usp_blob_deinit(image);
	*image = (struct usp_blob){ .data = (uint8_t *)buffer->items, .size = buffer->count, .owned = buffer->items };
	*buffer = (struct usp_buffer){ 0 };
}

static enum usp_status map_file(const char *path, struct usp_blob *out, struct usp_error *err)
{
	struct usp_mapped_file mapped;
	USP_TRY(usp_file_map(path, &mapped, err));
	*out = (struct usp_blob){ .data = mapped.data, .size = mapped.size, .mapped = mapped };
	return USP_OK;
}

enum usp_status usp_blob_open(const char *path, struct usp_blob *out, struct usp_error *err)
{
	const char *separator = strstr(path, USP_ARCHIVE_SEPARATOR);
	// A folder's name may end in "!", as that of an unpacked archive does.
	if (!separator || access(path, F_OK) == 0)
		return map_file(path, out, err);
	USP_AUTO_FREE char *archive = strndup(path, separator - path);
	if (!archive)
		return usp_fail_nomem(err);
	struct usp_blob image = { 0 };
	USP_TRY(map_file(archive, &image, err));
	enum usp_status status = usp_zip_narrow(&image, separator + strlen(USP_ARCHIVE_SEPARATOR), err);
	if (status != USP_OK) {
		usp_error_prefix(err, "%s", archive);
		usp_blob_deinit(&image);
		return status;
	}
	*out = image;
	return USP_OK;
}
