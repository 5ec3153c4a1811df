#include "perfdata/jit_cache.h"

#include "elf/handle.h"
#include "symbols/files.h"

/* Where a path says that its image is. */
struct place {
	const char *suffix;
	const char *name; // Without its folder, and followed by the range.
	int name_length;
	uint64_t start, end;
};

static bool parse_place(const char *path, struct place *out)
{
	static const char *const suffixes[] = { "_jit_app_cache", "_jit_zygote_cache" };
	const char *name = usp_base_name(path), *colon = strrchr(name, ':');
	if (!colon)
		return false;
	*out = (struct place){ .name = name, .name_length = colon - name };
	for (size_t i = 0; i < USP_COUNT(suffixes); i++) {
		size_t length = strlen(suffixes[i]);
		if ((size_t)out->name_length >= length && memcmp(colon - length, suffixes[i], length) == 0)
			out->suffix = suffixes[i];
	}
	char *rest;
	out->start = strtoull(colon + 1, &rest, 10);
	if (*rest != '-')
		return false;
	out->end = strtoull(rest + 1, &rest, 10);
	return out->suffix && !*rest && out->start < out->end;
}

/* The two files may have been renamed together, or the recording alone. NULL when out of memory. */
static const struct usp_mapped_file *find_file(struct usp_jit_caches *caches, const char *recording,
					       const struct place *place)
{
	USP_FOR_EACH(file, &caches->files)
		if (file->suffix == place->suffix)
			return &file->mapping;
	if (!usp_vec_push(&caches->files, (struct usp_jit_cache_file){ .suffix = place->suffix }))
		return NULL;
	struct usp_mapped_file *mapping = &caches->files.items[caches->files.count - 1].mapping;
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer path = { 0 };
	usp_buffer_printf(&path, "%s%s", recording, place->suffix);
	if (usp_file_map(usp_buffer_string(&path), mapping, NULL) == USP_OK)
		return mapping;
	path.count = 0;
	usp_buffer_printf(&path, "%.*s%.*s", (int)(usp_base_name(recording) - recording), recording, place->name_length,
			  place->name);
	enum usp_status status = usp_file_map(usp_buffer_string(&path), mapping, NULL);
	return path.failed || status == USP_E_NOMEM ? NULL : mapping;
}

/* The file may be that of another recording. An image has no build id, but it tells where its code lay. */
static bool describes(const uint8_t *image, size_t size, const struct usp_mapping *mapping)
{
	USP_AUTO(usp_elf) struct usp_elf *elf = NULL;
	struct usp_elf_section text;
	if (usp_elf_open_memory(image, size, NULL, &elf, NULL) != USP_OK || !usp_elf_find_section(elf, ".text", &text))
		return false;
	return mapping->start - text.header.sh_addr < text.header.sh_size;
}

enum usp_status usp_jit_caches_supply(struct usp_jit_caches *caches, const struct usp_perfdata *recording,
				      const struct usp_mapping *mapping, struct usp_error *err)
{
	struct place place;
	if (!mapping->jit || !mapping->module || !parse_place(mapping->module->path, &place))
		return USP_OK;
	const struct usp_mapped_file *file = find_file(caches, recording->path, &place);
	if (!file)
		return usp_fail_nomem(err);
	size_t size = place.end - place.start;
	if (place.end > file->size || !describes(file->data + place.start, size, mapping))
		return USP_OK;
	return usp_only_nomem(usp_module_use_memory(mapping->module, file->data + place.start, size, true, NULL), err);
}

void usp_jit_caches_deinit(struct usp_jit_caches *caches)
{
	USP_FOR_EACH(file, &caches->files)
		usp_mapped_file_deinit(&file->mapping);
	usp_vec_deinit(&caches->files);
}
