#include "symbols/search/symfs.h"

#include "symbols/symbolizer.h"

const char *usp_symbolizer_symfs(const struct usp_symbolizer *symbolizer, size_t index)
{
	return index < symbolizer->options.symfs_count ? symbolizer->options.symfs[index] : NULL;
}
