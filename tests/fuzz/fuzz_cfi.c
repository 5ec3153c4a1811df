// .eh_frame, its header, .debug_frame and DWARF expressions, in an ELF file of any of the five architectures.
#include "support.h"
#include "walks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	USP_AUTO(usp_unwind_table) struct usp_unwind_table *table = NULL;
	if (usp_unwind_table_create(data, size, NULL, &table, NULL) != USP_OK)
		return 0;
	usp_image_build_id(&table->image);
	walk_through(table);
	return 0;
}
