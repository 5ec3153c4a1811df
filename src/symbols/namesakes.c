#include "symbols/namesakes.h"

#include "base/table.h"

void usp_write_marked_name(struct usp_buffer *out, const char *name, const char *file, unsigned ordinal)
{
	if (!file || !strchr(usp_base_name(file), '.'))
		usp_buffer_printf(out, "%s [#%u]", name, ordinal);
	else if (ordinal > 1)
		usp_buffer_printf(out, "%s [%s #%u]", name, usp_base_name(file), ordinal);
	else
		usp_buffer_printf(out, "%s [%s]", name, usp_base_name(file));
}

size_t usp_unmarked_length(const char *name)
{
	const char *mark = usp_ends_with(name, "]") ? strrchr(name, '[') : NULL;
	bool is_marked =
		mark && mark > name && mark[-1] == ' ' && strpbrk(mark, ".#") && !usp_starts_with(mark, "[clone ");
	return is_marked ? (size_t)(mark - 1 - name) : strlen(name);
}

/** C++ puts an L into the mangled name of a static function, which is shown just as one without it. */
static const char *comparable(const char *name)
{
	if (usp_starts_with(name, "_ZL"))
		return name + strlen("_ZL");
	return usp_starts_with(name, "_Z") ? name + strlen("_Z") : name;
}

/* Large programs have a hundred thousand functions, so this takes only the length and the two ends. */
static uint64_t quick_hash(const char *name)
{
	uint64_t ends[3] = { 0 };
	size_t length = strlen(name);
	if (length < sizeof(ends)) {
		memcpy(ends, name, length);
	} else {
		memcpy(ends, name + length / 2 - sizeof(*ends) / 2, sizeof(*ends));
		memcpy(ends + 1, name + length - 2 * sizeof(*ends), 2 * sizeof(*ends));
	}
	return usp_hash_u64(usp_hash_u64(ends[0] + length) ^ ends[1] ^ ends[2] * 31);
}

typedef USP_VEC(struct usp_symbol_candidate *) candidate_list;

/** Lists those whose hash is not theirs alone. All namesakes are among them. */
static bool list_suspects(usp_symbol_candidates *candidates, candidate_list *out)
{
	enum {
		BITS_FOR_EACH = 32
	};
	size_t bit_count = 64;
	while (bit_count < BITS_FOR_EACH * candidates->count)
		bit_count *= 2;
	USP_AUTO_FREE uint32_t *bits = calloc(candidates->count + 1, sizeof(*bits));
	USP_AUTO_FREE uint8_t *seen = calloc(bit_count / 8, 2);
	if (!bits || !seen)
		return false;
	uint8_t *seen_twice = seen + bit_count / 8;
	for (size_t i = 0; i < candidates->count; i++) {
		uint32_t bit = bits[i] = quick_hash(comparable(candidates->items[i].symbol.name)) & (bit_count - 1);
		seen_twice[bit / 8] |= seen[bit / 8] & 1 << bit % 8;
		seen[bit / 8] |= 1 << bit % 8;
	}
	for (size_t i = 0; i < candidates->count; i++)
		if ((seen_twice[bits[i] / 8] >> bits[i] % 8 & 1) && !usp_vec_push(out, &candidates->items[i]))
			return false;
	return true;
}

static int compare_names(const struct usp_symbol_candidate *a, const struct usp_symbol_candidate *b)
{
	return strcmp(comparable(a->symbol.name), comparable(b->symbol.name));
}

static int compare_files(const struct usp_symbol_candidate *a, const struct usp_symbol_candidate *b)
{
	return strcmp(usp_base_name(a->file ?: ""), usp_base_name(b->file ?: ""));
}

static int compare_candidates(const void *left, const void *right)
{
	const struct usp_symbol_candidate *a = *(struct usp_symbol_candidate *const *)left;
	const struct usp_symbol_candidate *b = *(struct usp_symbol_candidate *const *)right;
	return compare_names(a, b) ?: compare_files(a, b) ?: USP_COMPARE(a->symbol.address, b->symbol.address);
}

/** `group` is sorted, and all of it has one name. */
static bool mark_group(struct usp_symbol_candidate **group, size_t count, struct usp_arena *names)
{
	bool differ = false;
	for (size_t i = 1; i < count; i++)
		differ |= group[i]->symbol.address != group[0]->symbol.address;
	const struct usp_symbol_candidate *last = NULL;
	unsigned ordinal = 0;
	for (size_t i = 0; differ && i < count; i++) {
		if (group[i]->visibility != USP_LOCAL)
			continue;
		ordinal = last && compare_files(last, group[i]) == 0 ? ordinal + 1 : 1;
		last = group[i];
		USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
		usp_write_marked_name(&text, group[i]->symbol.name, group[i]->file, ordinal);
		const char *marked = usp_arena_strdup(names, usp_buffer_string(&text));
		if (!marked || text.failed)
			return false;
		group[i]->symbol.name = marked;
	}
	return true;
}

bool usp_mark_namesakes(usp_symbol_candidates *candidates, struct usp_arena *names)
{
	USP_AUTO_VEC candidate_list suspects = { 0 };
	if (!list_suspects(candidates, &suspects))
		return false;
	usp_vec_sort(&suspects, compare_candidates);
	for (size_t first = 0, end = 0; first < suspects.count; first = end) {
		while (end < suspects.count && compare_names(suspects.items[first], suspects.items[end]) == 0)
			end++;
		if (!mark_group(suspects.items + first, end - first, names))
			return false;
	}
	return true;
}
