#include "symbols/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "elf/debug_view.h"
#include "symbols/range_index.h"

enum {
	MAX_NESTING = 128
};

/** A function, or a call that was inlined into its parent. */
struct scope {
	Dwarf_Die die;
	uint32_t parent; // USP_NO_ID for a function.
	uint32_t call_line;
	const char *name, *call_file;
	bool named, placed;
};

struct unit {
	Dwarf_Die die;
	bool listed; // In .debug_aranges.
	bool indexed;
	USP_VEC(struct scope) scopes;
	struct usp_range_index by_address;
};

struct debug_file {
	struct usp_elf *view;
	Dwarf *libdw;
};

struct usp_dwarf {
	struct debug_file main, supplement;
	bool lines, out_of_memory;
	uint64_t lowest_address; // Linkers move the code that they discard to 0 or 1.
	USP_VEC(struct unit) units;
	struct usp_range_index by_address;
	struct usp_map full_paths; // From the address of a relative one.
	struct usp_arena arena;
};

static enum usp_status debug_file_init(struct debug_file *file, const struct usp_elf *elf, bool lines,
				       struct usp_error *err)
{
	USP_TRY(usp_elf_debug_view(elf, lines, &file->view, err));
	file->libdw = dwarf_begin_elf(file->view->libelf, DWARF_C_READ, NULL);
	return file->libdw ? USP_OK : usp_fail(err, USP_E_CORRUPT, "%s: %s", elf->name, dwarf_errmsg(-1));
}

static void debug_file_deinit(struct debug_file *file)
{
	dwarf_end(file->libdw);
	usp_elf_destroy(file->view);
}

static bool add_range(const struct usp_dwarf *dwarf, struct usp_range range, struct usp_range_index *index)
{
	return range.start < dwarf->lowest_address || range.start >= range.end || usp_vec_push(&index->ranges, range);
}

static bool add_ranges(const struct usp_dwarf *dwarf, Dwarf_Die *die, uint32_t id, struct usp_range_index *index)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t offset = 0; (offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0;)
		if (!add_range(dwarf, (struct usp_range){ start, end, id }, index))
			return false;
	return true;
}

static int compare_with_offset(const void *offset, const void *unit)
{
	return USP_COMPARE(*(const Dwarf_Off *)offset, dwarf_dieoffset(&((struct unit *)unit)->die));
}

static bool add_listed_ranges(struct usp_dwarf *dwarf)
{
	Dwarf_Aranges *list;
	size_t count;
	if (!dwarf->units.count || dwarf_getaranges(dwarf->main.libdw, &list, &count) != 0)
		return true;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start;
		Dwarf_Word size;
		Dwarf_Off offset;
		if (dwarf_getarangeinfo(dwarf_onearange(list, i), &start, &size, &offset) != 0)
			continue;
		struct unit *unit =
			bsearch(&offset, dwarf->units.items, dwarf->units.count, sizeof(*unit), compare_with_offset);
		if (!unit)
			continue;
		unit->listed = true;
		if (!add_range(dwarf, (struct usp_range){ start, start + size, unit - dwarf->units.items },
			       &dwarf->by_address))
			return false;
	}
	return true;
}

/** .debug_aranges is quickest, but clang does not write it: a unit that it leaves out is asked for its own ranges. */
static bool index_units(struct usp_dwarf *dwarf)
{
	Dwarf_Die die;
	uint8_t type;
	for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf->main.libdw, unit, &unit, NULL, &type, &die, NULL) == 0;)
		if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
		    !usp_vec_push(&dwarf->units, (struct unit){ .die = die }))
			return false;
	if (!add_listed_ranges(dwarf))
		return false;
	USP_FOR_EACH(unit, &dwarf->units)
		if (!unit->listed && !add_ranges(dwarf, &unit->die, unit - dwarf->units.items, &dwarf->by_address))
			return false;
	// Where units claim one copy of an inline function, the linker kept the first unit's.
	USP_FOR_EACH(range, &dwarf->by_address.ranges)
		range->id = dwarf->units.count - 1 - range->id;
	return usp_range_index_finish(&dwarf->by_address);
}

static struct unit *unit_at(struct usp_dwarf *dwarf, uint64_t vaddr)
{
	uint32_t id = usp_range_index_find(&dwarf->by_address, vaddr);
	return id == USP_NO_ID ? NULL : &dwarf->units.items[dwarf->units.count - 1 - id];
}

enum usp_status usp_dwarf_create(struct usp_elf *elf, struct usp_elf *supplement, bool lines, struct usp_dwarf **out,
				 struct usp_error *err)
{
	if (!supplement && usp_elf_has_section(elf, ".gnu_debugaltlink"))
		return usp_fail(err, USP_E_NOT_FOUND, "%s: the file that dwz made for it was not found", elf->name);
	USP_AUTO(usp_dwarf) struct usp_dwarf *dwarf = calloc(1, sizeof(*dwarf));
	if (!dwarf)
		return usp_fail_nomem(err);
	USP_TRY(debug_file_init(&dwarf->main, elf, lines, err));
	if (supplement) {
		USP_TRY(debug_file_init(&dwarf->supplement, supplement, lines, err));
		dwarf_setalt(dwarf->main.libdw, dwarf->supplement.libdw);
	}
	dwarf->lines = lines;
	dwarf->lowest_address = UINT64_MAX;
	for (struct usp_elf_section section = { 0 }; usp_elf_next_section(elf, &section);)
		if (section.header.sh_flags & SHF_EXECINSTR)
			dwarf->lowest_address = USP_MIN(dwarf->lowest_address, section.header.sh_addr);
	if (!index_units(dwarf))
		return usp_fail_nomem(err);
	*out = USP_MOVE(dwarf);
	return USP_OK;
}

void usp_dwarf_destroy(struct usp_dwarf *dwarf)
{
	if (!dwarf)
		return;
	USP_FOR_EACH(unit, &dwarf->units) {
		usp_vec_deinit(&unit->scopes);
		usp_range_index_deinit(&unit->by_address);
	}
	usp_vec_deinit(&dwarf->units);
	usp_range_index_deinit(&dwarf->by_address);
	usp_map_deinit(&dwarf->full_paths);
	usp_arena_deinit(&dwarf->arena);
	debug_file_deinit(&dwarf->main);
	debug_file_deinit(&dwarf->supplement);
	free(dwarf);
}

/** GCC puts the code of a lambda inside its class, inside the function that declares it. */
static bool may_hold_code(Dwarf_Die *die, int tag)
{
	switch (tag) {
	case DW_TAG_subprogram:
		return !dwarf_hasattr(die, DW_AT_declaration);
	case DW_TAG_inlined_subroutine:
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type: // Rust's have methods.
		return true;
	default:
		return false;
	}
}

static bool index_children(const struct usp_dwarf *dwarf, struct unit *unit, Dwarf_Die *parent, uint32_t scope,
			   unsigned depth)
{
	Dwarf_Die die;
	if (depth > MAX_NESTING || dwarf_child(parent, &die) != 0)
		return true;
	do {
		int tag = dwarf_tag(&die);
		if (!may_hold_code(&die, tag))
			continue;
		uint32_t inner = scope;
		if (tag == DW_TAG_subprogram || (tag == DW_TAG_inlined_subroutine && scope != USP_NO_ID)) {
			size_t before = unit->by_address.ranges.count;
			struct scope added = { .die = die, .parent = tag == DW_TAG_subprogram ? USP_NO_ID : scope };
			if (!add_ranges(dwarf, &die, unit->scopes.count, &unit->by_address))
				return false;
			inner = unit->by_address.ranges.count > before ? unit->scopes.count : USP_NO_ID;
			if (inner != USP_NO_ID && !usp_vec_push(&unit->scopes, added))
				return false;
		}
		if (!index_children(dwarf, unit, &die, inner, depth + 1))
			return false;
	} while (dwarf_siblingof(&die, &die) == 0);
	return true;
}

static bool index_unit(const struct usp_dwarf *dwarf, struct unit *unit)
{
	unit->indexed = true;
	uint8_t type;
	Dwarf_Die split = { 0 }; // libdw finds it in a .dwo file.
	bool is_split = dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
			type == DW_UT_skeleton && split.addr;
	return index_children(dwarf, unit, is_split ? &split : &unit->die, USP_NO_ID, 0) &&
	       usp_range_index_finish(&unit->by_address);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_of(Dwarf_Die *die, unsigned name, Dwarf_Word *out)
{
	Dwarf_Attribute attribute;
	return dwarf_formudata(dwarf_attr(die, name, &attribute), out) == 0;
}

static const char *name_of(struct scope *scope)
{
	static const unsigned attributes[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	for (size_t i = 0; !scope->named && !scope->name && i < USP_COUNT(attributes); i++)
		scope->name = text_of(&scope->die, attributes[i]);
	scope->named = true;
	return scope->name;
}

static const char *full_path(struct usp_dwarf *dwarf, struct unit *unit, const char *path)
{
	if (!path || path[0] == '/')
		return path;
	const char *full = usp_map_get_pointer(&dwarf->full_paths, (uintptr_t)path);
	if (full)
		return full;
	// Builds that map their paths have a relative folder, which libdw may have put in front already.
	const char *folder = text_of(&unit->die, DW_AT_comp_dir);
	bool complete = !folder || !*folder || (usp_starts_with(path, folder) && path[strlen(folder)] == '/');
	full = complete ? path : usp_arena_printf(&dwarf->arena, "%s/%s", folder, path);
	dwarf->out_of_memory |= !full || !usp_map_set_pointer(&dwarf->full_paths, (uintptr_t)path, full);
	return full;
}

static struct usp_name place_of_address(struct usp_dwarf *dwarf, struct unit *unit, uint64_t vaddr)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit->die, vaddr);
	int line;
	unsigned discriminator;
	if (!row || dwarf_lineno(row, &line) != 0 || dwarf_linediscriminator(row, &discriminator) != 0)
		return (struct usp_name){ 0 };
	return (struct usp_name){ .file = full_path(dwarf, unit, dwarf_linesrc(row, NULL, NULL)),
				  .line = line,
				  .discriminator = discriminator };
}

static struct usp_name place_of_call(struct usp_dwarf *dwarf, struct unit *unit, struct scope *call)
{
	Dwarf_Files *files;
	Dwarf_Word number;
	if (!call->placed && number_of(&call->die, DW_AT_call_line, &number))
		call->call_line = number;
	if (!call->placed && number_of(&call->die, DW_AT_call_file, &number) &&
	    dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
		call->call_file = full_path(dwarf, unit, dwarf_filesrc(files, number, NULL, NULL));
	call->placed = true;
	return (struct usp_name){ .file = call->call_file, .line = call->call_line };
}

static size_t names_in_unit(struct usp_dwarf *dwarf, struct unit *unit, uint64_t vaddr,
			    struct usp_name names[USP_MAX_NAMES])
{
	size_t last = 0;
	names[0] = dwarf->lines ? place_of_address(dwarf, unit, vaddr) : (struct usp_name){ 0 };
	for (uint32_t id = usp_range_index_find(&unit->by_address, vaddr); id != USP_NO_ID;) {
		struct scope *scope = &unit->scopes.items[id];
		names[last].function = name_of(scope);
		id = scope->parent;
		if (id == USP_NO_ID)
			break;
		// When there is no more room, each caller replaces the last, so that the function itself comes out.
		last += last + 1 < USP_MAX_NAMES;
		names[last] = dwarf->lines ? place_of_call(dwarf, unit, scope) : (struct usp_name){ 0 };
	}
	return last + 1;
}

bool usp_dwarf_names(struct usp_dwarf *dwarf, uint64_t vaddr, struct usp_name names[USP_MAX_NAMES], size_t *count)
{
	struct unit *unit = unit_at(dwarf, vaddr);
	if (unit && !unit->indexed && !index_unit(dwarf, unit))
		dwarf->out_of_memory = true;
	size_t found = unit && !dwarf->out_of_memory ? names_in_unit(dwarf, unit, vaddr, names) : 0;
	*count = dwarf->out_of_memory ? 0 : found;
	return !dwarf->out_of_memory;
}
