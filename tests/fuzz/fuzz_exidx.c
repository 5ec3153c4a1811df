// .ARM.exidx and .ARM.extab, in an ELF file.
#include "support.h"
#include "walks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	USP_AUTO(usp_unwind_table) struct usp_unwind_table *table = NULL;
	if (usp_unwind_table_create(data, size, NULL, &table, NULL) != USP_OK || !table->exidx.size)
		return -1; // Keeps the input out of the corpus.
	walk_through(table);
	return 0;
}
