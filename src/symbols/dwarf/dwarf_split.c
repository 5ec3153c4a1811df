#include "symbols/dwarf/dwarf_split.h"

#include "elf/debug_view.h"

enum part {
	ENTRIES,
	ABBREVIATIONS,
	STRING_OFFSETS,
	STRINGS,
	RANGE_LISTS,
	PART_COUNT,
};

static const struct {
	const char *section;
	uint32_t column; // In a package's index; 0 if all units share the section.
} parts[PART_COUNT] = {
	[ENTRIES] = { ".debug_info.dwo", 1 },
	[ABBREVIATIONS] = { ".debug_abbrev.dwo", 3 },
	[STRING_OFFSETS] = { ".debug_str_offsets.dwo", 6 },
	[STRINGS] = { ".debug_str.dwo", 0 },
	[RANGE_LISTS] = { ".debug_rnglists.dwo", 8 },
};

static uint64_t id_of(Dwarf_CU *unit)
{
	uint64_t id = 0;
	dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return id;
}

bool usp_is_skeleton(Dwarf_Die *unit, uint64_t *id, const char **name)
{
	*name = usp_die_text(unit, DW_AT_dwo_name) ?: usp_die_text(unit, DW_AT_GNU_dwo_name);
	*id = *name ? id_of(unit->cu) : 0;
	return *name != NULL;
}

/** Empty if the file lacks it. */
static enum usp_status open_section(struct usp_elf *file, const char *name, struct usp_cursor *out,
				    struct usp_error *err)
{
	const void *data = NULL;
	size_t size = 0;
	if (usp_elf_has_section(file, name))
		USP_TRY(usp_elf_section(file, name, &data, &size, err));
	*out = usp_cursor_over(data, size, usp_elf_is_big_endian(file));
	return USP_OK;
}

static struct usp_cursor from(struct usp_cursor cur, uint64_t offset)
{
	usp_cursor_seek(&cur, offset);
	return usp_cursor_slice(&cur, usp_cursor_left(&cur));
}

/** The unit's row in a package's index, counted from 1, or 0. The cursor is left after the hash table. */
static uint32_t find_row(struct usp_cursor *index, uint32_t slot_count, uint64_t id)
{
	struct usp_cursor ids = usp_cursor_slice(index, slot_count * UINT64_C(8));
	struct usp_cursor rows = usp_cursor_slice(index, slot_count * UINT64_C(4));
	while (!index->failed && usp_cursor_left(&ids)) {
		uint32_t row = usp_cursor_u32(&rows);
		if (usp_cursor_u64(&ids) == id && row)
			return row;
	}
	return 0;
}

/** Narrows a package's sections to what one unit has in each. False if the index lacks the unit, or is malformed. */
static bool narrow_to_unit(struct usp_cursor index, uint64_t id, struct usp_cursor sections[PART_COUNT])
{
	usp_cursor_u32(&index); // The version. Those of DWARF 4 and 5 agree on the columns that matter here.
	uint32_t column_count = usp_cursor_u32(&index), row_count = usp_cursor_u32(&index);
	uint32_t row = find_row(&index, usp_cursor_u32(&index), id);
	uint64_t row_size = column_count * UINT64_C(4);
	struct usp_cursor columns = usp_cursor_slice(&index, row_size);
	if (index.failed || !row || row > row_count || !row_size || row_count > usp_cursor_left(&index) / row_size / 2)
		return false;
	struct usp_cursor offsets = from(index, index.pos + (row - 1) * row_size);
	struct usp_cursor sizes = from(index, index.pos + ((uint64_t)row_count + row - 1) * row_size);
	while (usp_cursor_left(&columns)) {
		uint32_t column = usp_cursor_u32(&columns), offset = usp_cursor_u32(&offsets);
		uint32_t size = usp_cursor_u32(&sizes);
		for (size_t i = 0; i < PART_COUNT; i++) {
			if (!column || parts[i].column != column || !sections[i].size)
				continue;
			struct usp_cursor rest = from(sections[i], offset);
			sections[i] = usp_cursor_slice(&rest, size);
			if (rest.failed)
				return false;
		}
	}
	return true;
}

/** With -fdebug-types-section, each type has a section of the same name as the unit's. */
static enum usp_status join_entries(struct usp_elf *file, struct usp_split_unit *unit, struct usp_cursor *out,
				    struct usp_error *err)
{
	for (struct usp_elf_section section = { 0 }; usp_elf_next_section(file, &section);)
		if (strcmp(section.name, parts[ENTRIES].section) == 0 || strcmp(section.name, ".zdebug_info.dwo") == 0)
			USP_TRY(usp_elf_section_copy(file, &section, &unit->own_entries, err));
	*out = usp_cursor_over(unit->own_entries.items, unit->own_entries.count, usp_elf_is_big_endian(file));
	return USP_OK;
}

static enum usp_status find_sections(struct usp_elf *file, uint64_t id, struct usp_split_unit *unit,
				     struct usp_cursor sections[PART_COUNT], struct usp_error *err)
{
	struct usp_cursor index;
	USP_TRY(open_section(file, ".debug_cu_index", &index, err));
	for (size_t i = index.size ? ENTRIES : ENTRIES + 1; i < PART_COUNT; i++)
		USP_TRY(open_section(file, parts[i].section, &sections[i], err));
	if (!index.size)
		return join_entries(file, unit, &sections[ENTRIES], err);
	if (!narrow_to_unit(index, id, sections))
		return usp_fail(err, USP_E_NOT_FOUND, "%s is the package of another build", file->name);
	return USP_OK;
}

static bool find_unit(struct usp_split_unit *unit, uint64_t id)
{
	for (Dwarf_CU *cu = NULL; dwarf_get_units(unit->libdw, cu, &cu, NULL, NULL, &unit->die, NULL) == 0;)
		if (id_of(cu) == id)
			return dwarf_cu_info(cu, &unit->version, NULL, NULL, NULL, NULL, &unit->address_size,
					     &unit->offset_size) == 0;
	return false;
}

static enum usp_status link_to_skeleton(struct usp_split_unit *unit, struct usp_elf *main, Dwarf_Die *skeleton,
					struct usp_error *err)
{
	struct usp_cursor section;
	USP_TRY(open_section(main, ".debug_addr", &section, err));
	unit->addresses = from(section, usp_die_number(skeleton, DW_AT_addr_base)
						?: usp_die_number(skeleton, DW_AT_GNU_addr_base));
	if (unit->version < 5) {
		USP_TRY(open_section(main, ".debug_ranges", &section, err));
		unit->lists = from(section, usp_die_number(skeleton, DW_AT_GNU_ranges_base));
	}
	Dwarf_Addr base;
	unit->base = dwarf_lowpc(skeleton, &base) == 0 ? base : 0;
	return USP_OK;
}

enum usp_status usp_split_unit_open(struct usp_elf *main, Dwarf_Die *skeleton, struct usp_elf *file,
				    struct usp_split_unit **out, struct usp_error *err)
{
	USP_AUTO(usp_split_unit) struct usp_split_unit *unit = calloc(1, sizeof(*unit));
	if (!unit)
		return usp_fail_nomem(err);
	uint64_t id = id_of(skeleton->cu);
	struct usp_cursor sections[PART_COUNT] = { 0 };
	USP_TRY(find_sections(file, id, unit, sections, err));
	struct usp_view_section shown[RANGE_LISTS];
	for (size_t i = 0; i < USP_COUNT(shown); i++)
		shown[i] = (struct usp_view_section){ parts[i].section, sections[i].data, sections[i].size };
	USP_TRY(usp_elf_view_of(file, shown, USP_COUNT(shown), &unit->view, err));
	unit->libdw = dwarf_begin_elf(unit->view->libelf, DWARF_C_READ, NULL);
	if (!unit->libdw || !find_unit(unit, id))
		return usp_fail(err, USP_E_NOT_FOUND, "%s is of another build", file->name);
	unit->entries = sections[ENTRIES];
	unit->lists = sections[RANGE_LISTS];
	USP_TRY(link_to_skeleton(unit, main, skeleton, err));
	*out = USP_MOVE(unit);
	return USP_OK;
}

void usp_split_unit_destroy(struct usp_split_unit *unit)
{
	if (!unit)
		return;
	dwarf_end(unit->libdw);
	usp_elf_destroy(unit->view);
	usp_buffer_deinit(&unit->own_entries);
	free(unit);
}

/** 0, where no code lies, if the index is out of range. */
static uint64_t address_at(const struct usp_split_unit *unit, uint64_t index)
{
	if (index > unit->addresses.size)
		return 0;
	struct usp_cursor cur = from(unit->addresses, index * unit->address_size);
	return usp_cursor_word(&cur, unit->address_size);
}

static struct usp_cursor value_of(const struct usp_split_unit *unit, const Dwarf_Attribute *attribute)
{
	return from(unit->entries, attribute->valp - unit->entries.data);
}

/** False if the attribute holds no address. */
static bool read_address(const struct usp_split_unit *unit, const Dwarf_Attribute *attribute, uint64_t *out)
{
	struct usp_cursor value = value_of(unit, attribute);
	switch (attribute->form) {
	case DW_FORM_addrx:
	case DW_FORM_GNU_addr_index:
		*out = address_at(unit, usp_cursor_uleb(&value));
		return true;
	case DW_FORM_addrx1:
		*out = address_at(unit, usp_cursor_u8(&value));
		return true;
	case DW_FORM_addrx2:
		*out = address_at(unit, usp_cursor_u16(&value));
		return true;
	case DW_FORM_addrx4:
		*out = address_at(unit, usp_cursor_u32(&value));
		return true;
	default:
		return false;
	}
}

struct range_list {
	const struct usp_split_unit *unit;
	struct usp_cursor cur;
	uint64_t base, start, end;
};

/** DWARF 4's. Each of these is false at the end of the list, and gives an empty range for an entry that sets the base.
 */
static bool next_pair(struct range_list *list)
{
	size_t width = list->unit->address_size;
	uint64_t first = usp_cursor_word(&list->cur, width), second = usp_cursor_word(&list->cur, width);
	if (first == (width == 4 ? UINT32_MAX : UINT64_MAX)) {
		list->base = list->start = list->end = second;
		return true;
	}
	list->start = list->base + first;
	list->end = list->base + second;
	return first || second;
}

/** DWARF 5's. A split unit has no relocations, and so none of the kinds that hold an address itself. */
static bool next_entry(struct range_list *list)
{
	struct usp_cursor *cur = &list->cur;
	switch (usp_cursor_u8(cur)) {
	case DW_RLE_base_addressx:
		list->base = list->start = list->end = address_at(list->unit, usp_cursor_uleb(cur));
		return true;
	case DW_RLE_startx_endx:
		list->start = address_at(list->unit, usp_cursor_uleb(cur));
		list->end = address_at(list->unit, usp_cursor_uleb(cur));
		return true;
	case DW_RLE_startx_length:
		list->start = address_at(list->unit, usp_cursor_uleb(cur));
		list->end = list->start + usp_cursor_uleb(cur);
		return true;
	case DW_RLE_offset_pair:
		list->start = list->base + usp_cursor_uleb(cur);
		list->end = list->base + usp_cursor_uleb(cur);
		return true;
	default:
		return false;
	}
}

static struct usp_cursor find_list(const struct usp_split_unit *unit, const Dwarf_Attribute *attribute)
{
	struct usp_cursor value = value_of(unit, attribute);
	if (attribute->form != DW_FORM_rnglistx)
		return from(unit->lists, usp_cursor_word(&value, unit->offset_size));
	size_t header_size = unit->offset_size == 8 ? 20 : 12;
	struct usp_cursor table = from(unit->lists, header_size);
	struct usp_cursor slot = from(table, usp_cursor_uleb(&value) * unit->offset_size);
	uint64_t offset = usp_cursor_word(&slot, unit->offset_size);
	return from(table, slot.failed ? table.size : offset);
}

bool usp_split_unit_ranges(const struct usp_split_unit *unit, Dwarf_Die *die,
			   bool (*visit)(void *context, uint64_t start, uint64_t end), void *context)
{
	Dwarf_Attribute low, high, ranges;
	uint64_t start, end;
	if (dwarf_attr(die, DW_AT_low_pc, &low) && dwarf_attr(die, DW_AT_high_pc, &high) &&
	    read_address(unit, &low, &start)) {
		if (!read_address(unit, &high, &end))
			end = start + usp_die_number(die, DW_AT_high_pc);
		return visit(context, start, end);
	}
	if (!dwarf_attr(die, DW_AT_ranges, &ranges))
		return true;
	struct range_list list = { .unit = unit, .cur = find_list(unit, &ranges), .base = unit->base };
	while ((unit->version < 5 ? next_pair(&list) : next_entry(&list)) && !list.cur.failed)
		if (!visit(context, list.start, list.end))
			return false;
	return true;
}
