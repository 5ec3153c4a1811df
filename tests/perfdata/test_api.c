#include "support/support.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <unspool/perfdata.h>

#include "base/util.h"

static const struct usp_perfdata_symbol symbols[] = { { 0x2000, 16, "later" }, { 0x1000, 8, "_Z5firstv" } };
static const uint64_t dex_offsets[] = { 0x28, UINT64_C(1) << 40 };
static const char *const paths[] = { "[kernel.kallsyms]", "/m.ko", "/a.so", "/base.vdex", "/tmp/perf-1.map", "other" };

static struct usp_perfdata_module module_of_kind(uint32_t kind)
{
	return (struct usp_perfdata_module){ .size = sizeof(struct usp_perfdata_module),
					     .kind = kind,
					     .min_vaddr = kind * 0x100,
					     .min_offset = kind == USP_PERFDATA_KERNEL_MODULE ? 0x40 : 0,
					     .path = paths[kind],
					     .symbols = symbols,
					     .symbol_count = USP_COUNT(symbols),
					     .dex_offsets = dex_offsets,
					     .dex_offset_count =
						     kind == USP_PERFDATA_DEX ? USP_COUNT(dex_offsets) : 0 };
}

static void write_recording(const char *path)
{
	USP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	struct usp_perfdata_writer *writer = NULL;
	assert_ok(usp_perfdata_writer_create(fd, 0, &writer, &err));
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.sample_type = PERF_SAMPLE_IP };
	assert_ok(usp_perfdata_writer_add_event(writer, "cpu-clock", &attr, NULL, 0, &err));
	assert_int_equal(usp_perfdata_writer_add_event(writer, "second", &attr, NULL, 0, NULL), USP_E_INVALID);
	for (uint32_t kind = 0; kind <= USP_PERFDATA_UNKNOWN; kind++) {
		struct usp_perfdata_module module = module_of_kind(kind);
		assert_ok(usp_perfdata_writer_add_module(writer, &module, &err));
	}
	assert_ok(usp_perfdata_writer_embed(writer, "/a.so", "abc", 3, &err));
	assert_ok(usp_perfdata_writer_embed(writer, "/b.so", "de", 2, &err));
	assert_ok(usp_perfdata_writer_add_meta(writer, "app_package_name", "org.example", &err));
	assert_int_equal(usp_perfdata_writer_add_meta(writer, "key", "", NULL), USP_E_INVALID);
	assert_ok(usp_perfdata_writer_set_arch(writer, "riscv64", &err));
	assert_ok(usp_perfdata_writer_finish(writer, &err));
	usp_perfdata_writer_destroy(writer);
}

static void what_is_written_is_read(void **state USP_UNUSED)
{
	write_recording(test_scratch("perf.data"));
	struct usp_perfdata *file = NULL;
	assert_ok(usp_perfdata_open(test_scratch("perf.data"), &file, &err));
	assert_string_equal(usp_perfdata_arch(file), "riscv64");
	assert_string_equal(usp_perfdata_meta(file, "app_package_name"), "org.example");
	assert_string_equal(usp_perfdata_meta(file, "event_type_info"), "cpu-clock,1,0");
	assert_int_equal(usp_perfdata_module_count(file), 6);
	for (uint32_t kind = 0; kind <= USP_PERFDATA_UNKNOWN; kind++) {
		struct usp_perfdata_module written = module_of_kind(kind), read = { .size = sizeof(read) };
		require(usp_perfdata_get_module(file, kind, &read) == USP_OK && read.symbol_count == 2);
		assert_true(read.kind == kind && read.min_vaddr == written.min_vaddr &&
			    read.min_offset == written.min_offset);
		assert_string_equal(read.path, written.path);
		assert_string_equal(read.symbols[0].name, "_Z5firstv");
		assert_true(read.symbols[1].vaddr == 0x2000 && read.symbols[1].length == 16);
		assert_int_equal(read.dex_offset_count, written.dex_offset_count);
		assert_memory_equal(read.dex_offsets, dex_offsets, read.dex_offset_count * 8);
	}
	const char *path = NULL;
	const void *data = NULL;
	size_t size = 0;
	assert_int_equal(usp_perfdata_get_embedded(file, 1, &path, &data, &size), USP_OK);
	assert_string_equal(path, "/b.so");
	assert_int_equal(size, 2);
	assert_memory_equal(data, "de", 2);
	assert_int_equal(usp_perfdata_get_embedded(file, 2, NULL, NULL, NULL), USP_E_NOT_FOUND);
	usp_perfdata_destroy(file);
}

static void the_older_file_feature_is_read(void **state USP_UNUSED)
{
	struct usp_perfdata *file = NULL;
	assert_ok(usp_perfdata_open(test_corpus("perf/simpleperf/perf_with_jit_symbol.data"), &file, &err));
	assert_int_equal(usp_perfdata_get_dialect(file), USP_PERFDATA_SIMPLEPERF);
	size_t dex_files = 0;
	struct usp_perfdata_module module = { .size = sizeof(module) };
	for (size_t i = 0; usp_perfdata_get_module(file, i, &module) == USP_OK; i++) {
		dex_files += module.dex_offset_count;
		assert_int_equal(module.kind == USP_PERFDATA_DEX, module.dex_offset_count > 0);
	}
	assert_true(dex_files > 0);
	usp_perfdata_destroy(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_written_is_read),
		cmocka_unit_test(the_older_file_feature_is_read),
	};
	return RUN_TESTS(tests);
}
