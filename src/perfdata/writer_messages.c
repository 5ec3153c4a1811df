/* Writes simpleperf's protobuf features. */
#include "perfdata/features.pb-c.h"
#include "perfdata/writer.h"

static void append_message(struct usp_buffer *out, const ProtobufCMessage *message, bool with_size)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	if (with_size)
		usp_buffer_u32(out, size);
	char *room = usp_buffer_reserve(out, size);
	if (room)
		out->count += protobuf_c_message_pack(message, (uint8_t *)room);
}

static int compare_symbols(const void *left, const void *right)
{
	return USP_COMPARE((*(Usp__Pb__Symbol *const *)left)->vaddr, (*(Usp__Pb__Symbol *const *)right)->vaddr);
}

enum usp_status usp_perf_encode_module(struct usp_buffer *out, const struct usp_perfdata_module *module,
				       struct usp_error *err)
{
	size_t count = module->symbol_count;
	USP_AUTO_FREE Usp__Pb__Symbol *symbols = calloc(count + 1, sizeof(*symbols));
	USP_AUTO_FREE Usp__Pb__Symbol **sorted = calloc(count + 1, sizeof(*sorted));
	if (!symbols || !sorted)
		return usp_fail_nomem(err);
	for (size_t i = 0; i < count; i++) {
		const struct usp_perfdata_symbol *symbol = &module->symbols[i];
		if (!symbol->name)
			return usp_fail(err, USP_E_INVALID, "symbol %zu of %s has no name", i, module->path);
		sorted[i] = &symbols[i];
		usp__pb__symbol__init(&symbols[i]);
		symbols[i].has_vaddr = symbols[i].has_length = true;
		symbols[i].vaddr = symbol->vaddr;
		symbols[i].length = USP_MIN(symbol->length, UINT32_MAX);
		symbols[i].name = (char *)symbol->name;
	}
	qsort(sorted, count, sizeof(*sorted), compare_symbols);

	Usp__Pb__DexOffsets dex = USP__PB__DEX_OFFSETS__INIT;
	dex.offsets = (uint64_t *)module->dex_offsets;
	dex.n_offsets = module->dex_offset_count;
	Usp__Pb__MinOffset offset = USP__PB__MIN_OFFSET__INIT;
	offset.has_offset = true;
	offset.offset = module->min_offset;

	Usp__Pb__StoredModule stored = USP__PB__STORED_MODULE__INIT;
	stored.has_kind = stored.has_min_vaddr = true;
	stored.path = (char *)module->path;
	stored.kind = module->kind;
	stored.min_vaddr = module->min_vaddr;
	stored.symbols = sorted;
	stored.n_symbols = count;
	stored.build_id = (char *)module->build_id;
	// simpleperf insists on the message of the module's kind, even if it is empty.
	stored.dex = module->kind == USP_PERFDATA_DEX ? &dex : NULL;
	stored.elf = module->kind == USP_PERFDATA_ELF ? &offset : NULL;
	stored.kernel_module = module->kind == USP_PERFDATA_KERNEL_MODULE ? &offset : NULL;
	append_message(out, &stored.base, true);
	return out->failed ? usp_fail_nomem(err) : USP_OK;
}

void usp_perf_encode_embedded(struct usp_buffer *out, const char *path, size_t size)
{
	Usp__Pb__EmbeddedFile file = USP__PB__EMBEDDED_FILE__INIT;
	file.path = (char *)path;
	file.has_size = true;
	file.size = size;
	// Lists of one, back to back, read as one list.
	Usp__Pb__EmbeddedFiles list = USP__PB__EMBEDDED_FILES__INIT;
	list.files = (Usp__Pb__EmbeddedFile *[]){ &file };
	list.n_files = 1;
	append_message(out, &list.base, false);
}
