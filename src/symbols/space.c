#include "symbols/space.h"

#include <stdatomic.h>

#include "base/search.h"
#include "base/vec.h"

struct usp_space {
	atomic_size_t references;
	uint64_t generation;
	USP_VEC(struct usp_mapping) mappings; // Sorted, and apart.
};

static uint64_t new_generation(void)
{
	static _Atomic uint64_t last;
	return ++last;
}

/** The index of the first mapping that ends after the address. */
static size_t first_ending_after(const struct usp_space *space, uint64_t address)
{
	return USP_COUNT_LEADING(i, space->mappings.count, space->mappings.items[i].end <= address);
}

const struct usp_mapping *usp_space_find(const struct usp_space *space, uint64_t address)
{
	if (!space)
		return NULL;
	size_t index = first_ending_after(space, address);
	if (index == space->mappings.count || space->mappings.items[index].start > address)
		return NULL;
	return &space->mappings.items[index];
}

const struct usp_mapping *usp_space_mappings(const struct usp_space *space, size_t *count)
{
	*count = space ? space->mappings.count : 0;
	return space ? space->mappings.items : NULL;
}

uint64_t usp_space_generation(const struct usp_space *space)
{
	return space ? space->generation : UINT64_MAX;
}

struct usp_space *usp_space_ref(struct usp_space *space)
{
	if (space)
		atomic_fetch_add_explicit(&space->references, 1, memory_order_relaxed);
	return space;
}

void usp_space_unref(struct usp_space *space)
{
	if (!space || atomic_fetch_sub(&space->references, 1) != 1)
		return;
	free(space->mappings.items);
	free(space);
}

/** Makes *slot a space that nobody else holds, with room for a mapping that splits another. */
static bool make_writable(struct usp_space **slot)
{
	struct usp_space *shared = *slot;
	if (shared && shared->references == 1)
		return usp_vec_reserve(&shared->mappings, 2);
	size_t count = shared ? shared->mappings.count : 0;
	struct usp_space *copy = calloc(1, sizeof(*copy));
	if (!copy || !usp_vec_reserve(&copy->mappings, count + 2)) {
		free(copy);
		return false;
	}
	if (count)
		memcpy(copy->mappings.items, shared->mappings.items, count * sizeof(struct usp_mapping));
	copy->mappings.count = count;
	copy->references = 1;
	// The two may now gain different mappings at one address.
	copy->generation = new_generation();
	usp_space_unref(shared);
	*slot = copy;
	return true;
}

static bool already_maps(const struct usp_space *space, const struct usp_mapping *mapping)
{
	const struct usp_mapping *old = usp_space_find(space, mapping->start);
	return old && old->start == mapping->start && old->end == mapping->end && old->offset == mapping->offset &&
	       old->module == mapping->module && old->executable == mapping->executable && old->jit == mapping->jit;
}

bool usp_space_map(struct usp_space **slot, const struct usp_mapping *mapping)
{
	struct usp_mapping added = *mapping; // It may lie in the array that is about to move.
	if (added.start >= added.end || already_maps(*slot, &added))
		return true;
	if (!make_writable(slot))
		return false;
	struct usp_space *space = *slot;
	struct usp_mapping *items = space->mappings.items;
	size_t first = first_ending_after(space, added.start), last = first;
	while (last < space->mappings.count && items[last].start < added.end)
		last++;

	struct usp_mapping pieces[3];
	size_t count = 0;
	if (first < last && items[first].start < added.start) {
		pieces[count] = items[first];
		pieces[count++].end = added.start;
	}
	pieces[count++] = added;
	if (first < last && items[last - 1].end > added.end) {
		pieces[count] = items[last - 1];
		pieces[count].offset += added.end - pieces[count].start;
		pieces[count++].start = added.end;
	}
	memmove(items + first + count, items + last, (space->mappings.count - last) * sizeof(*items));
	memcpy(items + first, pieces, count * sizeof(*items));
	space->mappings.count += count - (last - first);
	if (first < last)
		space->generation = new_generation();
	return true;
}
