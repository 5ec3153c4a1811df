/* Walks the stacks that scenarios.c saved, on any architecture, as custom targets. Usage: replay FILE... */
#include "base/cursor.h"
#include "base/file.h"
#include "dump.h"
#include "print.h"

struct dump {
	struct dumped_mapping mappings[64];
	const uint8_t *data[64];
	struct usp_mapped_file files[64];
	size_t count;
};

static size_t index_of(const struct dump *dump, uint64_t address)
{
	size_t i = 0;
	while (i < dump->count && (address < dump->mappings[i].start || address >= dump->mappings[i].end))
		i++;
	return i;
}

static bool read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct dump *dump = context;
	size_t i = index_of(dump, address);
	if (i == dump->count || address - dump->mappings[i].start + size > dump->mappings[i].data_size)
		return false;
	memcpy(buffer, dump->data[i] + (address - dump->mappings[i].start), size);
	return true;
}

static bool find_mapping(void *context, uint64_t address, struct usp_target_mapping *out)
{
	struct dump *dump = context;
	size_t i = index_of(dump, address);
	if (i == dump->count || !dump->mappings[i].executable)
		return false;
	const struct dumped_mapping *mapping = &dump->mappings[i];
	out->start = mapping->start;
	out->end = mapping->end;
	out->offset = mapping->offset;
	if (strcmp(mapping->path, "[vdso]") == 0)
		out->header = mapping->start;
	if (!mapping->data_size && usp_file_map(mapping->path, &dump->files[i], NULL) == USP_OK) {
		out->image = dump->files[i].data;
		out->image_size = dump->files[i].size;
	}
	return true;
}

static void replay(const char *path)
{
	static struct dump dump;
	struct usp_mapped_file file;
	struct usp_registers registers;
	if (usp_file_map(path, &file, NULL) != USP_OK)
		abort();
	memcpy(&registers, file.data, sizeof(registers));
	struct usp_cursor cur = usp_cursor_over(file.data + sizeof(registers), file.size - sizeof(registers), false);
	for (dump.count = 0; usp_cursor_left(&cur) >= sizeof(*dump.mappings); dump.count++) {
		memcpy(&dump.mappings[dump.count], cur.data + cur.pos, sizeof(*dump.mappings));
		usp_cursor_bytes(&cur, sizeof(*dump.mappings));
		dump.data[dump.count] = usp_cursor_bytes(&cur, dump.mappings[dump.count].data_size);
	}

	struct usp_target_options callbacks = { sizeof(callbacks), 0, &dump, read_memory, find_mapping };
	struct usp_walk_options options = { .size = sizeof(options), .registers = &registers };
	struct usp_snapshot walk;
	if (usp_target_create(&callbacks, &options.target, NULL) != USP_OK)
		abort();
	usp_snapshot_take(&options, &walk);
	print_walk(usp_base_name(path), "replay", &walk);

	size_t stack = index_of(&dump, usp_registers_sp(&registers));
	options.stack = dump.data[stack] + (usp_registers_sp(&registers) - dump.mappings[stack].start);
	options.stack_size = dump.mappings[stack].end - usp_registers_sp(&registers);
	usp_snapshot_take(&options, &walk);
	print_walk(usp_base_name(path), "flat", &walk);
	usp_target_destroy(options.target);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		replay(argv[i]);
	return 0;
}
