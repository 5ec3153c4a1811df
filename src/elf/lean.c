/* For the static recorder, which has no libzip, libdeflate or liblzma. */
#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

#include "elf/unpack.h"
#include "elf/zip.h"

static enum usp_status refuse(struct usp_error *err)
{
	return usp_fail(err, USP_E_UNSUPPORTED, "the static recorder cannot look inside an APK");
}

enum usp_status usp_zip_narrow(struct usp_blob *image USP_UNUSED, const char *entry USP_UNUSED, struct usp_error *err)
{
	return refuse(err);
}

enum usp_status usp_zip_visit_stored(const struct usp_blob *image USP_UNUSED, const char *suffix USP_UNUSED,
				     usp_zip_visitor *visit USP_UNUSED, void *context USP_UNUSED, struct usp_error *err)
{
	return refuse(err);
}

bool usp_unpack_zlib(const void *data, size_t size, size_t limit, struct usp_buffer *out)
{
	z_stream stream = { .next_in = data, .avail_in = USP_MIN(size, UINT_MAX) };
	int result = inflateInit2(&stream, MAX_WBITS + 32); // With either header.
	while (result == Z_OK && stream.total_out <= limit && usp_buffer_reserve(out, USP_UNPACK_STEP)) {
		stream.next_out = (Bytef *)out->items + out->count;
		stream.avail_out = USP_UNPACK_STEP;
		result = inflate(&stream, Z_NO_FLUSH);
		out->count += USP_UNPACK_STEP - stream.avail_out;
	}
	out->failed |= result == Z_MEM_ERROR;
	inflateEnd(&stream);
	return result == Z_STREAM_END && stream.total_out <= limit;
}

bool usp_unpack_xz(const void *data USP_UNUSED, size_t size USP_UNUSED, size_t limit USP_UNUSED,
		   struct usp_buffer *out USP_UNUSED)
{
	return false;
}
