/* Finds the module of this process that holds an address, without the dynamic loader's lock. */
#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include "unwind/pages.h"
#include "unwind/targets/local.h"
#include "unwind/targets/maps.h"

static bool holds_code(const struct usp_image *image, uint64_t address)
{
	return usp_image_is_code(image, (uintptr_t)(address - image->bias));
}

static bool find_in_program(uint64_t address, struct usp_image *image)
{
	uintptr_t segments = getauxval(AT_PHDR), header = segments & ~(USP_MIN_PAGE - 1);
	size_t size = segments - header + getauxval(AT_PHNUM) * sizeof(ElfW(Phdr));
	return header && usp_image_init_loaded(image, (const void *)header, size) &&
	       image->segments == (const uint8_t *)segments && holds_code(image, address);
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE // _dl_find_object came with glibc 2.35.
static const bool loader_knows_modules = true;

/** What dlopen loads comes after the loader itself in its list, so that which comes before is never unloaded. */
static bool is_permanent(const struct link_map *module)
{
	struct dl_find_object found;
	if (_dl_find_object((void *)&usp_local_source, &found) == 0 && found.dlfo_link_map == module)
		return true;
	if (_dl_find_object((void *)getauxval(AT_BASE), &found) != 0)
		return false;
	const struct link_map *earlier = found.dlfo_link_map;
	while (earlier && earlier != module)
		earlier = earlier->l_prev;
	return earlier != NULL;
}

/** Another library may come to lie at the same address, so the rules of one that can be unloaded get a tag of its own,
 *  which each walk works out afresh. */
static void tag_by_identity(const struct usp_image *image, struct usp_place *place)
{
	struct usp_span id = usp_image_build_id(image);
	place->cacheable = id.size != 0;
	if (place->cacheable)
		place->tag = usp_cache_tag(place->tag ^ image->bias, usp_hash_bytes(id.data, id.size));
}

static bool find_by_loader(uint64_t address, struct usp_image *image, struct usp_place *place)
{
	struct dl_find_object found;
	if (_dl_find_object((void *)(uintptr_t)address, &found) != 0)
		return false;
	if (!usp_image_init_loaded(image, found.dlfo_map_start, USP_MIN_PAGE) || !holds_code(image, address))
		return false;
	if (!is_permanent(found.dlfo_link_map))
		tag_by_identity(image, place);
	return true;
}
#else
static const bool loader_knows_modules = false;

static bool find_by_loader(USP_UNUSED uint64_t address, USP_UNUSED struct usp_image *image,
			   USP_UNUSED struct usp_place *place)
{
	return false;
}
#endif

/** An executable mapping. */
struct region {
	uintptr_t start, end;
	uintptr_t header; // 0 for generated code.
};

/** Regions that were read from the maps. As in the rule cache, a hash stands in for a lock. */
static struct {
	_Atomic uintptr_t start, end, header;
	_Alignas(8) _Atomic uint64_t check;
} regions[128];

static uint64_t region_check(const struct region *region, uint64_t tag)
{
	return usp_cache_tag(usp_cache_tag(region->start, region->end) ^ tag, region->header);
}

static bool recall_region(uint64_t address, uint64_t tag, struct region *out)
{
	for (size_t i = 0; i < USP_COUNT(regions); i++) {
		*out = (struct region){ regions[i].start, regions[i].end, regions[i].header };
		if (address >= out->start && address < out->end && regions[i].check == region_check(out, tag))
			return true;
	}
	return false;
}

static void remember_region(const struct region *region, uint64_t tag)
{
	static atomic_uint next;
	size_t i = next++ % USP_COUNT(regions);
	regions[i].start = region->start;
	regions[i].end = region->end;
	regions[i].header = region->header;
	regions[i].check = region_check(region, tag);
}

/** Segments may share the file's first page, and each then looks like the header's mapping. */
static uintptr_t find_header(const struct usp_maps_line *line, uint64_t address)
{
	struct usp_image image;
	uint64_t bias, own_address;
	if (!usp_local_is_readable(line->header) ||
	    !usp_image_init(&image, (const void *)(uintptr_t)line->header, USP_MIN_PAGE) ||
	    !usp_image_bias(&image, line->start, line->offset - line->header_offset, &bias) ||
	    !usp_image_header_address(&image, &own_address))
		return 0;
	usp_image_bias_at(&image, address, address - line->start + line->offset - line->header_offset, &bias);
	return bias + own_address;
}

/** `context` is a region whose start is the address that is sought. */
static bool visit_line(void *context, const struct usp_maps_line *line)
{
	struct region *region = context;
	if (region->start >= line->end)
		return true;
	if (region->start >= line->start && line->executable)
		*region = (struct region){ line->start, line->end, find_header(line, region->start) };
	return false;
}

/** Reading the maps takes too long to do for each word of a stack. */
static bool find_region(const struct usp_walk *walk, uint64_t address, uint64_t tag, struct region *out)
{
	if (recall_region(address, tag, out))
		return true;
	if (walk->searching)
		return false;
	*out = (struct region){ .start = address };
	int saved = errno;
	if (usp_local_is_readable(address))
		usp_maps_scan("/proc/self/maps", visit_line, out);
	errno = saved;
	if (out->end)
		remember_region(out, tag);
	return out->end != 0;
}

static void use_image(const struct usp_image *image, struct usp_place *place)
{
	usp_unwind_table_init(&place->storage, image);
	place->code = (struct usp_code){ USP_CODE_TABLE, &place->storage, image->bias };
}

static void find_by_maps(const struct usp_walk *walk, uint64_t address, struct usp_place *place)
{
	struct region region;
	struct usp_image image;
	if (!find_region(walk, address, place->tag, &region))
		return;
	// Where the loader is asked, nobody reports that a mapping has gone.
	place->cacheable = !loader_knows_modules;
	if (usp_local_is_readable(region.header) &&
	    usp_image_init_loaded(&image, (const void *)region.header, USP_MIN_PAGE) && holds_code(&image, address)) {
		use_image(&image, place);
	} else {
		place->code.kind = USP_CODE_GENERATED;
		place->cacheable = false;
	}
}

static void find_code(struct usp_walk *walk, uint64_t address, struct usp_place *place)
{
	struct usp_image image;
	if (address != (uintptr_t)address)
		return;
	if (find_in_program(address, &image) || find_by_loader(address, &image, place))
		use_image(&image, place);
	else if (!usp_generated_find(address, place) && !usp_memory_in_window(&walk->memory, address, 1))
		find_by_maps(walk, address, place);
}

static bool find_in_file(struct usp_place *place)
{
	if (place->code.table != &place->storage)
		return false;
	const struct usp_image *image = &place->storage.image;
	uint64_t identity = place->cacheable ? usp_cache_tag(place->tag, (uintptr_t)image->data) : 0;
	struct usp_unwind_table *table = usp_local_file_table(image, identity);
	if (table)
		place->code.table = table;
	return table != NULL;
}

static bool read_code(USP_UNUSED struct usp_walk *walk, uint64_t address, void *buffer, size_t size)
{
	if (!usp_local_is_readable(address))
		return false;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = usp_peek(address + i, 1);
	return true;
}

const struct usp_walk_source usp_local_source = { find_code, find_in_file, usp_generated_release, read_code };
