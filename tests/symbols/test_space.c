/* Address spaces, against an array with an entry for each address. */
#include "support/support.h"
#include "symbols/space.h"

enum {
	ADDRESSES = 4000,
	ROUNDS = 20,
	MAPPINGS_PER_ROUND = 400,
};

struct model {
	uint64_t offsets[ADDRESSES]; // 0 where nothing is mapped.
};

static void map_at_random(struct usp_space **space, struct model *model, uint64_t *random)
{
	uint64_t start = test_random(random) % ADDRESSES, longest = test_random(random) % 500 ? 4 : ADDRESSES / 2;
	uint64_t end = start + 1 + test_random(random) % longest;
	struct usp_mapping mapping = { .start = start,
				       .end = USP_MIN(end, ADDRESSES),
				       .offset = test_random(random) >> 1 };
	assert_true(usp_space_map(space, &mapping));
	for (uint64_t address = start; address < mapping.end; address++)
		model->offsets[address] = mapping.offset + address - start;
}

static void assert_agrees(const struct usp_space *space, const struct model *model)
{
	for (uint64_t address = 0; address < ADDRESSES; address++) {
		const struct usp_mapping *mapping = usp_space_find(space, address);
		assert_int_equal(mapping ? mapping->offset + address - mapping->start : 0, model->offsets[address]);
	}
}

static void a_mapping_replaces_what_it_overlaps_but_not_for_holders(USP_UNUSED void **state)
{
	static struct model now, before;
	struct usp_space *space = NULL;
	uint64_t random = 1;
	for (int round = 0; round < ROUNDS; round++) {
		struct usp_space *held = usp_space_ref(space);
		before = now;
		for (int i = 0; i < MAPPINGS_PER_ROUND; i++)
			map_at_random(&space, &now, &random);
		assert_agrees(space, &now);
		assert_agrees(held, &before);
		usp_space_unref(held);
	}
	usp_space_unref(space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mapping_replaces_what_it_overlaps_but_not_for_holders),
	};
	return RUN_TESTS(tests);
}
