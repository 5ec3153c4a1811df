/* <unspool/elf.h>, on this program's own file and on damaged copies of it. */
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unspool/elf.h>

#include "base/file.h"
#include "support/support.h"

#define SELF "/proc/self/exe"

static const char marker[] __attribute__((section(".marker"), used)) = "found";

static struct usp_buffer read_self(void)
{
	struct usp_buffer bytes = { 0 };
	assert_ok(usp_file_read(SELF, SIZE_MAX / 2, &bytes, &err));
	return bytes;
}

static const char *write_file(const char *name, size_t padding, const void *data, size_t size)
{
	const char *path = test_scratch(name);
	USP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	require(pwrite(fd, data, size, (off_t)padding) == (ssize_t)size);
	return path;
}

static bool keep_main(void *context, const struct usp_elf_symbol *symbol)
{
	if (strcmp(symbol->name, "main") != 0)
		return true;
	*(struct usp_elf_symbol *)context = *symbol;
	return false;
}

static int note_bias(struct dl_phdr_info *info, USP_UNUSED size_t size, void *bias)
{
	*(uintptr_t *)bias = info->dlpi_addr;
	return 1;
}

int main(void);

static void check_is_self(struct usp_elf *elf)
{
	uintptr_t bias = 0;
	dl_iterate_phdr(note_bias, &bias);
	struct usp_elf_symbol symbol = { 0 };
	assert_ok(usp_elf_symbols(elf, keep_main, &symbol, &err));
	assert_int_equal(symbol.vaddr + bias, (uintptr_t)main);
	assert_int_equal(symbol.flags, USP_ELF_FUNCTION | USP_ELF_IN_TEXT | USP_ELF_GLOBAL);

	uint64_t vaddr, offset;
	size_t size;
	assert_true(usp_elf_min_executable(elf, &vaddr, &offset));
	const char *bytes = usp_elf_bytes(elf, &size);
	assert_memory_equal(bytes + symbol.vaddr - vaddr + offset, (const void *)main, symbol.size);

	const void *data;
	assert_ok(usp_elf_section(elf, ".marker", &data, &size, &err));
	assert_string_equal(data, marker);
	assert_ok(usp_elf_section(elf, ".bss", &data, &size, &err));
	assert_int_equal(size, 0);
	assert_int_equal(usp_elf_section(elf, ".absent", &data, &size, NULL), USP_E_NO_SECTION);
	assert_int_equal(usp_elf_is_64_bit(elf), sizeof(void *) == 8);
	usp_elf_destroy(elf);
}

static void opens_a_file_a_range_and_memory(USP_UNUSED void **state)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer bytes = read_self();
	struct usp_elf *elf;
	assert_ok(usp_elf_open(SELF, NULL, &elf, &err));
	check_is_self(elf);
	assert_ok(usp_elf_open_memory(bytes.items, bytes.count, NULL, &elf, &err));
	check_is_self(elf);

	const size_t odd_offset = 4099;
	const char *path = write_file("padded", odd_offset, bytes.items, bytes.count);
	assert_ok(usp_elf_open_range(path, odd_offset, bytes.count, NULL, &elf, &err));
	check_is_self(elf);
	assert_int_equal(usp_elf_open_range(path, odd_offset, bytes.count + 1, NULL, &elf, NULL), USP_E_IO);
	assert_int_equal(usp_elf_open(path, NULL, &elf, NULL), USP_E_CORRUPT);

	USP_AUTO_CLOSE int fd = open(path, O_RDONLY);
	assert_true(usp_is_elf_at(fd, odd_offset));
	assert_false(usp_is_elf_at(fd, 0));
	assert_true(usp_is_elf(bytes.items, 4));
	assert_false(usp_is_elf(bytes.items, 3));
}

static void refuses_what_is_no_regular_file(USP_UNUSED void **state)
{
	struct usp_elf *elf;
	struct usp_error err;
	assert_int_equal(usp_elf_open(test_scratch("absent"), NULL, &elf, &err), USP_E_NOT_FOUND);
	assert_non_null(strstr(err.message, "absent"));
	require(mkfifo(test_scratch("fifo"), 0600) == 0);
	assert_int_equal(usp_elf_open(test_scratch("fifo"), NULL, &elf, NULL), USP_E_IO);
	assert_int_equal(usp_elf_open(write_file("empty", 0, "", 0), NULL, &elf, NULL), USP_E_CORRUPT);
}

static void checks_the_build_id(USP_UNUSED void **state)
{
	struct usp_elf *elf;
	struct usp_build_id id;
	assert_ok(usp_elf_open(SELF, NULL, &elf, &err));
	assert_ok(usp_elf_build_id(elf, &id, &err));
	usp_elf_destroy(elf);
	assert_ok(usp_elf_open(SELF, &id, &elf, &err));
	usp_elf_destroy(elf);
	id.bytes[id.size - 1] ^= 1;
	assert_int_equal(usp_elf_open(SELF, &id, &elf, NULL), USP_E_BUILD_ID_MISMATCH);

	struct usp_build_id brief = { 8, "12345678" }, padded = { 20, "12345678" }, longer = { 20, "123456789" };
	assert_true(usp_build_id_equal(&brief, &padded));
	assert_false(usp_build_id_equal(&brief, &longer));
}

static void tells_what_a_bare_header_lacks(USP_UNUSED void **state)
{
	const Elf32_Ehdr header = { .e_ident = { ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2MSB, EV_CURRENT },
				    .e_machine = htobe16(EM_PPC) };
	struct usp_elf *elf;
	struct usp_build_id id = { 1, { 1 } };
	uint64_t vaddr, offset;
	assert_int_equal(usp_elf_open_memory(&header, sizeof(header), &id, &elf, NULL), USP_E_NO_BUILD_ID);
	assert_ok(usp_elf_open_memory(&header, sizeof(header), NULL, &elf, &err));
	assert_true(usp_elf_is_big_endian(elf));
	assert_int_equal(usp_elf_machine(elf), EM_PPC);
	assert_int_equal(usp_elf_build_id(elf, &id, NULL), USP_E_NO_BUILD_ID);
	assert_int_equal(usp_elf_symbols(elf, keep_main, NULL, NULL), USP_E_NO_SYMBOLS);
	assert_int_equal(usp_elf_dynamic_symbols(elf, keep_main, NULL, NULL), USP_E_NO_SYMBOLS);
	assert_false(usp_elf_min_executable(elf, &vaddr, &offset));
	usp_elf_destroy(elf);
}

static void reads_bare_notes(USP_UNUSED void **state)
{
	static const char little[] = "\6\0\0\0\1\0\0\0\3\0\0\0Linux\0\0\0x\0\0\0"
				     "\4\0\0\0\4\0\0\0\3\0\0\0GNU\0wxyz";
	static const char big[] = "\0\0\0\4\0\0\0\4\0\0\0\3GNU\0WXYZ";
	struct usp_build_id id;
	assert_ok(usp_build_id_from_note_file(write_file("notes", 0, little, sizeof(little) - 1), &id, &err));
	assert_true(usp_build_id_equal(&id, &(struct usp_build_id){ 4, "wxyz" }));
	assert_ok(usp_build_id_from_notes(big, sizeof(big) - 1, &id, &err));
	assert_true(usp_build_id_equal(&id, &(struct usp_build_id){ 4, "WXYZ" }));
	assert_int_equal(usp_build_id_from_notes(little, 24, &id, NULL), USP_E_NO_BUILD_ID);
	assert_int_equal(usp_build_id_from_notes(big, sizeof(big) - 2, &id, NULL), USP_E_CORRUPT);
	assert_int_equal(usp_build_id_from_note_file(test_scratch("absent"), &id, NULL), USP_E_NOT_FOUND);
}

static void knows_mapping_symbols(USP_UNUSED void **state)
{
	static const char *const marks[] = { "$a", "$d.12", "$t", "$x.", "__dl_$x.3" };
	static const char *const names[] = { "", "$", "$b", "$data", "a", "__dl_" };
	for (size_t i = 0; i < USP_COUNT(marks); i++)
		assert_true(usp_is_arm_mapping_symbol(marks[i]));
	for (size_t i = 0; i < USP_COUNT(names); i++)
		assert_false(usp_is_arm_mapping_symbol(names[i]));
}

static bool measure_name(void *total, const struct usp_elf_symbol *symbol)
{
	*(size_t *)total += strlen(symbol->name);
	return true;
}

/** The vdso is small, so random damage mostly lands in its tables. */
static void damage_is_an_error_or_harmless(USP_UNUSED void **state)
{
	const ElfW(Ehdr) *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
	if (!vdso)
		test_skip("this process has no vdso");
	const size_t whole = vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize;
	uint64_t seed = 1;
	size_t refused = 0, total = 0;
	for (int round = 0; round < 4000; round++) {
		size_t size = round % 8 ? whole : 1 + test_random(&seed) % whole;
		USP_AUTO_FREE uint8_t *copy = malloc(size);
		require(copy);
		memcpy(copy, vdso, size);
		for (int i = 0; i < 24; i++)
			copy[test_random(&seed) % size] = test_random(&seed);
		struct usp_elf *elf;
		const void *data;
		if (usp_elf_open_memory(copy, size, NULL, &elf, NULL) != USP_OK) {
			refused++;
			continue;
		}
		usp_elf_symbols(elf, measure_name, &total, NULL);
		size_t text_size;
		if (usp_elf_section(elf, ".text", &data, &text_size, NULL) == USP_OK)
			assert_true(text_size <= size);
		usp_elf_destroy(elf);
	}
	assert_true(refused > 0 && total > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(opens_a_file_a_range_and_memory),
		cmocka_unit_test(refuses_what_is_no_regular_file),
		cmocka_unit_test(checks_the_build_id),
		cmocka_unit_test(tells_what_a_bare_header_lacks),
		cmocka_unit_test(reads_bare_notes),
		cmocka_unit_test(knows_mapping_symbols),
		cmocka_unit_test(damage_is_an_error_or_harmless),
	};
	return RUN_TESTS(tests);
}
