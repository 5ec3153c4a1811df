// An ELF file's sections, notes, symbols, PLT entries and Go tables.
#include "modules.h"
#include "support.h"
#include "symbols/modules/go.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	USP_AUTO(usp_symbolizer)
	struct usp_symbolizer *symbolizer = new_symbolizer((struct usp_symbolizer_options){ 0 });
	struct usp_module *module = usp_symbolizer_module(symbolizer, "libx.so", USP_MODULE_ELF, NULL);
	if (usp_module_use_memory(module, data, size, false, NULL) != USP_OK)
		return 0;
	struct usp_module_state *state = usp_state_of(module);
	state->debug.searched = state->supplement.searched = true; // An input may name any file as one of these.
	check_symbols(module, usp_state_symbols(state));
	usp_go_debug_frame(state->binary.elf, &state->elf.go_frames);
	for (struct usp_elf_section section = { 0 }; usp_elf_next_section(state->binary.elf, &section);) {
		USP_AUTO_DEINIT(usp_buffer) struct usp_buffer contents = { 0 };
		if (usp_elf_section_copy(state->binary.elf, &section, &contents, NULL) == USP_OK)
			assert(usp_elf_section_is_packed(&section) || contents.count <= size);
	}
	return 0;
}
