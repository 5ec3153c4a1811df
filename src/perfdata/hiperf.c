/* Reads hiperf's features. */
#include "perfdata/features.h"

enum {
	NODE_INDEX_BITS = 23,
	NODE_ADDRESS_BITS = 40
};
#define LOW_BITS(count) ((UINT64_C(1) << (count)) - 1)

/* The numbers in the file have changed their meaning between releases, so hiperf itself goes by the path. */
static enum usp_perfdata_module_kind kind_of(const char *path)
{
	if (usp_starts_with(path, "[kernel.kallsyms]"))
		return USP_PERFDATA_KERNEL;
	return usp_ends_with(path, ".ko") ? USP_PERFDATA_KERNEL_MODULE : USP_PERFDATA_ELF;
}

bool usp_hiperf_read_symbols(struct usp_perfdata *file, struct usp_cursor *cur)
{
	for (uint32_t count = usp_cursor_u32(cur); count && !cur->failed; count--) {
		struct usp_perfdata_module module = { .size = sizeof(module), .path = usp_perf_read_text(cur) };
		usp_cursor_u32(cur);
		module.kind = kind_of(module.path);
		module.min_vaddr = usp_cursor_u64(cur);
		module.min_offset = usp_cursor_u64(cur);
		if (module.kind != USP_PERFDATA_ELF)
			module.min_vaddr = module.min_offset = 0;
		const char *build_id = usp_perf_read_text(cur);
		module.build_id = *build_id ? build_id : NULL;
		if (!usp_perf_read_symbols(file, cur, usp_perf_read_text, &module) ||
		    !usp_vec_push(&file->modules, module))
			return false;
	}
	return true;
}

static uint64_t node_key(uint32_t pid, uint32_t index)
{
	return (uint64_t)pid << 32 | index;
}

bool usp_hiperf_read_stack_tables(struct usp_perfdata *file, struct usp_cursor *cur)
{
	for (uint32_t tables = usp_cursor_u32(cur); tables && !cur->failed; tables--) {
		uint32_t pid = usp_cursor_u32(cur);
		usp_cursor_u32(cur); // The size of the table while it was recorded.
		for (uint32_t nodes = usp_cursor_u32(cur); nodes && !cur->failed; nodes--) {
			uint32_t index = usp_cursor_u32(cur);
			if (!usp_map_set(&file->stack_nodes, node_key(pid, index), usp_cursor_u64(cur)))
				return false;
		}
	}
	return true;
}

void usp_hiperf_expand_stack(const struct usp_perfdata *file, int32_t pid, uint64_t stack_id, struct usp_buffer *out)
{
	uint32_t index = stack_id & LOW_BITS(NODE_INDEX_BITS);
	for (uint64_t left = USP_MIN(stack_id >> NODE_INDEX_BITS, USP_PERF_MAX_FRAMES); index && left; left--) {
		uint64_t node = usp_map_get(&file->stack_nodes, node_key(pid, index));
		if (!node)
			break;
		uint64_t top = node >> 63 ? ~LOW_BITS(NODE_ADDRESS_BITS) : 0;
		usp_buffer_u64(out, top | (node & LOW_BITS(NODE_ADDRESS_BITS)));
		index = node >> NODE_ADDRESS_BITS & LOW_BITS(NODE_INDEX_BITS);
	}
}
