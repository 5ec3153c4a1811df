#include "event/type.h"

#include "base/search.h"
#include "base/table.h"

const char *usp_type_class_name(enum usp_type_class class)
{
	static const char *const names[] = {
		[USP_TYPE_SIGNED] = "signed",	  [USP_TYPE_UNSIGNED] = "unsigned", [USP_TYPE_FLOAT] = "float",
		[USP_TYPE_STRING] = "string",	  [USP_TYPE_ENUM] = "enumeration",  [USP_TYPE_ARRAY] = "array",
		[USP_TYPE_SEQUENCE] = "sequence", [USP_TYPE_STRUCT] = "structure",  [USP_TYPE_VARIANT] = "variant",
		[USP_TYPE_OPTIONAL] = "optional", [USP_TYPE_BOOL] = "boolean",	    [USP_TYPE_BLOB] = "blob",
	};
	return names[class];
}

const char *usp_type_name(const struct usp_type *type)
{
	return type->name ?: "";
}

enum usp_type_class usp_type_class_of(const struct usp_type *type)
{
	return type->class;
}

uint64_t usp_type_size(const struct usp_type *type)
{
	return type->bits;
}

const struct usp_type *usp_type_element(const struct usp_type *type)
{
	return type->class == USP_TYPE_ENUM ? NULL : type->element;
}

uint64_t usp_type_length(const struct usp_type *type)
{
	return type->length;
}

const struct usp_type *usp_type_member(const struct usp_type *type, size_t index, const char **name)
{
	if (!usp_type_has_members(type) || index >= type->length)
		return NULL;
	if (name)
		*name = type->members[index].name;
	return type->members[index].type;
}

const struct usp_type *usp_type_find_member(const struct usp_type *type, const char *name)
{
	for (size_t i = 0; usp_type_has_members(type) && i < type->length; i++)
		if (strcmp(type->members[i].name, name) == 0)
			return type->members[i].type;
	return NULL;
}

const struct usp_type *usp_enum_container(const struct usp_type *type)
{
	return type->class == USP_TYPE_ENUM ? type->element : NULL;
}

bool usp_enum_is_flags(const struct usp_type *type)
{
	return type->flags;
}

const char *usp_enum_entry(const struct usp_type *type, size_t index, uint64_t *low, uint64_t *high)
{
	if (type->class != USP_TYPE_ENUM || index >= type->length)
		return NULL;
	*low = type->entries[index].low;
	*high = type->entries[index].high;
	return type->entries[index].label;
}

struct ranked_entry {
	uint64_t rank;
	struct usp_enum_entry entry;
};

static int compare_ranks(const void *a, const void *b)
{
	return USP_COMPARE(((const struct ranked_entry *)a)->rank, ((const struct ranked_entry *)b)->rank);
}

/* Sorts by value, and tells whether no two ranges overlap. */
static bool sort_by_value(const struct usp_type *type, struct ranked_entry *ranked)
{
	for (size_t i = 0; i < type->length; i++)
		ranked[i] =
			(struct ranked_entry){ usp_ordered(type->entries[i].low, type->is_signed), type->entries[i] };
	qsort(ranked, type->length, sizeof(*ranked), compare_ranks);
	for (size_t i = 1; i < type->length; i++)
		if (ranked[i].rank <= usp_ordered(ranked[i - 1].entry.high, type->is_signed))
			return false;
	return true;
}

static bool sort_by_label(const struct usp_type *type, struct ranked_entry *ranked)
{
	USP_AUTO_DEINIT(usp_interner) struct usp_interner labels = { 0 };
	for (size_t i = 0; i < type->length; i++) {
		const char *label = type->entries[i].label;
		ranked[i] = (struct ranked_entry){ usp_intern(&labels, label, strlen(label)), type->entries[i] };
		if (ranked[i].rank == USP_NO_ID)
			return false;
	}
	qsort(ranked, type->length, sizeof(*ranked), compare_ranks);
	return true;
}

bool usp_enum_index(struct usp_type *type, struct usp_arena *arena)
{
	USP_AUTO_FREE struct ranked_entry *ranked = calloc(type->length + 1, sizeof(*ranked));
	struct usp_enum_entry *search = usp_arena_alloc(arena, type->length + 1, sizeof(*search));
	if (!ranked || !search)
		return false;
	type->disjoint = !type->flags && sort_by_value(type, ranked);
	if (!type->disjoint && !sort_by_label(type, ranked))
		return false;
	for (size_t i = 0; i < type->length; i++)
		search[i] = ranked[i].entry;
	type->search = search;
	return true;
}

static bool entry_applies(const struct usp_type *type, const struct usp_enum_entry *entry, uint64_t value)
{
	if (type->flags)
		return entry->low < 64 && (value & UINT64_MAX >> (63 - USP_MIN(entry->high, 63))) >> entry->low;
	return value - entry->low <= entry->high - entry->low; // Wraps alike for signed and unsigned ranges.
}

static const char *only_label(const struct usp_type *type, uint64_t value)
{
	uint64_t rank = usp_ordered(value, type->is_signed);
	size_t count = USP_COUNT_LEADING(i, type->length, usp_ordered(type->search[i].low, type->is_signed) <= rank);
	return count && entry_applies(type, &type->search[count - 1], value) ? type->search[count - 1].label : NULL;
}

const char *usp_enum_next_label(const struct usp_type *type, uint64_t value, size_t *position)
{
	if (type->disjoint)
		return (*position)++ ? NULL : only_label(type, value);
	while (*position < type->length) {
		const struct usp_enum_entry *entry = &type->search[(*position)++];
		if (!entry_applies(type, entry, value))
			continue;
		while (*position < type->length && strcmp(type->search[*position].label, entry->label) == 0)
			++*position;
		return entry->label;
	}
	return NULL;
}

size_t usp_enum_labels(const struct usp_type *type, uint64_t value, const char **labels, size_t capacity)
{
	if (type->class != USP_TYPE_ENUM)
		return 0;
	size_t count = 0, position = 0;
	for (const char *label; (label = usp_enum_next_label(type, value, &position)); count++)
		if (count < capacity)
			labels[count] = label;
	return count;
}
