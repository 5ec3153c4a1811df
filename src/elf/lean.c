/* For the static recorder, which has neither libzip nor liblzma. */
#include "elf/unpack.h"
#include "elf/zip.h"

static enum usp_status refuse(struct usp_error *err)
{
	return usp_fail(err, USP_E_UNSUPPORTED, "the static recorder cannot look inside an APK");
}

enum usp_status usp_zip_narrow(struct usp_image *image USP_UNUSED, const char *entry USP_UNUSED, struct usp_error *err)
{
	return refuse(err);
}

enum usp_status usp_zip_visit_stored(const struct usp_image *image USP_UNUSED, const char *suffix USP_UNUSED,
				     usp_zip_visitor *visit USP_UNUSED, void *context USP_UNUSED, struct usp_error *err)
{
	return refuse(err);
}

bool usp_unpack_xz(const void *data USP_UNUSED, size_t size USP_UNUSED, size_t limit USP_UNUSED,
		   struct usp_buffer *out USP_UNUSED)
{
	return false;
}
