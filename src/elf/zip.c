#include "elf/zip.h"

#include <zip.h>

#include "elf/library.h"

#define ZIP(function) USP_LOADED(archive->library, function)

struct archive {
	void *library;
	zip_t *zip;
	zip_source_t *source; // The archive owns it.
	size_t size;
};

static void archive_deinit(struct archive *archive)
{
	if (archive->zip)
		ZIP(zip_discard)(archive->zip);
}

static enum usp_status archive_init(struct archive *archive, const struct usp_blob *image, struct usp_error *err)
{
	USP_TRY(usp_library_load(USP_LIBZIP, &archive->library, err));
	zip_error_t error;
	ZIP(zip_error_init)(&error);
	archive->size = image->size;
	archive->source = ZIP(zip_source_buffer_create)(image->data, image->size, 0, &error);
	archive->zip = archive->source ? ZIP(zip_open_from_source)(archive->source, ZIP_RDONLY, &error) : NULL;
	if (!archive->zip) {
		usp_error_set(err, USP_E_CORRUPT, "%s", ZIP(zip_error_strerror)(&error));
		ZIP(zip_source_free)(archive->source);
	}
	ZIP(zip_error_fini)(&error);
	return archive->zip ? USP_OK : USP_E_CORRUPT;
}

/** libzip does not say where an entry's data lies, but its source's position does once a byte of it has been read. */
static bool find_stored_data(struct archive *archive, const zip_stat_t *entry, uint64_t *offset)
{
	if (entry->comp_method != ZIP_CM_STORE || entry->encryption_method != ZIP_EM_NONE)
		return false;
	zip_file_t *file = ZIP(zip_fopen_index)(archive->zip, entry->index, 0);
	if (!file)
		return false;
	char first;
	zip_int64_t position = ZIP(zip_fread)(file, &first, 1) == 1 ? ZIP(zip_source_tell)(archive->source) : -1;
	ZIP(zip_fclose)(file);
	*offset = position - 1;
	return position > 0 && *offset <= archive->size && entry->size <= archive->size - *offset;
}

static enum usp_status read_entry(struct archive *archive, zip_file_t *file, const char *name, struct usp_buffer *out,
				  struct usp_error *err)
{
	const size_t step = 65536;
	while (out->count <= USP_UNPACK_LIMIT) {
		char *room = usp_buffer_reserve(out, step);
		if (!room)
			return usp_fail_nomem(err);
		zip_int64_t count = ZIP(zip_fread)(file, room, step);
		if (count < 0)
			return usp_fail(err, USP_E_CORRUPT, "%s: %s", name, ZIP(zip_file_strerror)(file));
		if (count == 0)
			return USP_OK;
		out->count += count;
	}
	return usp_fail(err, USP_E_CORRUPT, "%s is larger than the archive says", name);
}

enum usp_status usp_zip_narrow(struct usp_blob *image, const char *name, struct usp_error *err)
{
	USP_AUTO_DEINIT(archive) struct archive opened = { 0 };
	struct archive *archive = &opened;
	USP_TRY(archive_init(archive, image, err));
	zip_stat_t entry;
	if (ZIP(zip_stat)(archive->zip, name, 0, &entry) != 0)
		return usp_fail(err, USP_E_NOT_FOUND, "no entry %s", name);
	uint64_t offset;
	if (find_stored_data(archive, &entry, &offset)) {
		image->data += offset;
		image->size = entry.size;
		return USP_OK;
	}
	if (entry.size > USP_UNPACK_LIMIT)
		return usp_fail(err, USP_E_LIMIT, "%s is larger than the limit of 1 GiB", name);
	zip_file_t *file = ZIP(zip_fopen_index)(archive->zip, entry.index, 0);
	if (!file)
		return usp_fail(err, USP_E_CORRUPT, "%s: %s", name, ZIP(zip_strerror)(archive->zip));
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer contents = { 0 };
	enum usp_status status = read_entry(archive, file, name, &contents, err);
	ZIP(zip_fclose)(file);
	if (status == USP_OK)
		usp_blob_adopt(image, &contents);
	return status;
}

enum usp_status usp_zip_visit_stored(const struct usp_blob *image, const char *suffix, usp_zip_visitor *visit,
				     void *context, struct usp_error *err)
{
	USP_AUTO_DEINIT(archive) struct archive opened = { 0 };
	struct archive *archive = &opened;
	USP_TRY(archive_init(archive, image, err));
	zip_int64_t count = ZIP(zip_get_num_entries)(archive->zip, 0);
	for (zip_int64_t index = 0; index < count; index++) {
		zip_stat_t entry;
		uint64_t offset;
		if (ZIP(zip_stat_index)(archive->zip, index, 0, &entry) == 0 && usp_ends_with(entry.name, suffix) &&
		    find_stored_data(archive, &entry, &offset))
			visit(context, entry.name, offset, entry.size);
	}
	return USP_OK;
}
