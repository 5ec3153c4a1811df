// A perf.data file of any dialect.
#include "readers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_read(fuzz_file("perf.data", data, size), NULL);
	return 0;
}
