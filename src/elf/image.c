#include "elf/image.h"

#include "elf/zip.h"

void usp_image_deinit(struct usp_image *image)
{
	usp_mapped_file_deinit(&image->mapped);
	free(image->owned);
	*image = (struct usp_image){ 0 };
}

void usp_image_adopt(struct usp_image *image, struct usp_buffer *buffer)
{
	usp_image_deinit(image);
	*image = (struct usp_image){ .data = (uint8_t *)buffer->items, .size = buffer->count, .owned = buffer->items };
	*buffer = (struct usp_buffer){ 0 };
}

static enum usp_status map_file(const char *path, struct usp_image *out, struct usp_error *err)
{
	struct usp_mapped_file mapped;
	USP_TRY(usp_file_map(path, &mapped, err));
	*out = (struct usp_image){ .data = mapped.data, .size = mapped.size, .mapped = mapped };
	return USP_OK;
}

enum usp_status usp_image_open(const char *path, struct usp_image *out, struct usp_error *err)
{
	const char *separator = strstr(path, USP_ARCHIVE_SEPARATOR);
	// A folder's name may end in "!", as that of an unpacked archive does.
	if (!separator || access(path, F_OK) == 0)
		return map_file(path, out, err);
	USP_AUTO_FREE char *archive = strndup(path, separator - path);
	if (!archive)
		return usp_fail_nomem(err);
	struct usp_image image = { 0 };
	USP_TRY(map_file(archive, &image, err));
	enum usp_status status = usp_zip_narrow(&image, separator + strlen(USP_ARCHIVE_SEPARATOR), err);
	if (status != USP_OK) {
		usp_error_prefix(err, "%s", archive);
		usp_image_deinit(&image);
		return status;
	}
	*out = image;
	return USP_OK;
}
