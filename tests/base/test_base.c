#include "support/support.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/sized.h"
#include "base/table.h"
#include "base/text.h"

static void cursor_stops_at_the_fault(void **state USP_UNUSED)
{
	struct usp_cursor cur = usp_cursor_over("\x12\x34\x7f\xe5\x8e\x26\x01", 7, true);
	assert_int_equal(usp_cursor_u16(&cur), 0x1234);
	assert_int_equal(usp_cursor_sleb(&cur), -1);
	assert_int_equal(usp_cursor_uleb(&cur), 624485);
	assert_int_equal(usp_cursor_u32(&cur), 0);
	assert_int_equal(usp_cursor_u8(&cur), 0);
	assert_true(cur.failed);
	assert_int_equal(cur.pos, 6);

	cur = usp_cursor_over("abc", 3, false);
	assert_null(usp_cursor_array(&cur, UINT64_MAX / 4 + 1, 8));
}

static void map_agrees_with_an_array(void **state USP_UNUSED)
{
	USP_AUTO_DEINIT(usp_map) struct usp_map map = { 0 };
	uint64_t model[300] = { 0 }, seed = 1;
	for (int i = 0; i < 50000; i++) {
		uint64_t key = test_random(&seed) % USP_COUNT(model);
		assert_int_equal(usp_map_get(&map, key), model[key]);
		model[key] = test_random(&seed) % 3;
		assert_true(usp_map_set(&map, key, model[key]));
	}
}

static void interner_numbers_keys_in_order(void **state USP_UNUSED)
{
	USP_AUTO_DEINIT(usp_interner) struct usp_interner interner = { 0 };
	for (uint64_t i = 0; i < 10000; i++) {
		uint64_t key = i % 5000;
		assert_int_equal(usp_intern(&interner, &key, sizeof(key)), key);
	}
	assert_int_equal(usp_interner_find(&interner, "x", 1), USP_NO_ID);
	assert_ptr_equal(usp_intern_string(&interner, "x"), usp_intern_string(&interner, "x"));
}

static void text_stays_text(void **state USP_UNUSED)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer out = { 0 };
	usp_text_printable(&out, "é\x1b[0m\n\xff\xc2\x9b\xed\xa0\x80");
	assert_string_equal(usp_buffer_string(&out), "é\\x1b[0m\\x0a\\xff\\xc2\\x9b\\xed\\xa0\\x80");
	out.count = 0;
	usp_text_printable(&out, "\u2029\u202e\u202c\u202f\u2066\u2069\u206a");
	assert_string_equal(usp_buffer_string(&out),
			    "\u2029\\xe2\\x80\\xae\\xe2\\x80\\xac\u202f\\xe2\\x81\\xa6\\xe2\\x81\\xa9\u206a");
	assert_int_equal(usp_text_distance("reprot", "Report"), 1);
}

static void sized_structs_grow(void **state USP_UNUSED)
{
	uint32_t ours[3], older[] = { 8, 5, 6 }, newer[] = { 16, 5, 6, 0 };
	assert_true(usp_sized_copy(ours, sizeof(ours), older));
	assert_true(ours[1] == 5 && ours[2] == 0);
	assert_true(usp_sized_copy(ours, sizeof(ours), newer));
	newer[3] = 1;
	assert_false(usp_sized_copy(ours, sizeof(ours), newer));
}

static void only_regular_files_are_read(void **state USP_UNUSED)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer out = { 0 };
	assert_int_equal(usp_file_read("/dev/zero", 100, &out, NULL), USP_E_IO);
	assert_int_equal(usp_file_read(test_scratch("absent"), 100, &out, NULL), USP_E_NOT_FOUND);
	assert_int_equal(usp_file_read("/proc/self/maps", 10, &out, NULL), USP_E_LIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cursor_stops_at_the_fault),
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(interner_numbers_keys_in_order),
		cmocka_unit_test(text_stays_text),
		cmocka_unit_test(sized_structs_grow),
		cmocka_unit_test(only_regular_files_are_read),
	};
	return RUN_TESTS(tests);
}
