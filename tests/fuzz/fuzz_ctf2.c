// The metadata of CTF 2, with short streams to decode by it.
#include "readers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size || data[0] != 0x1e)
		return -1;
	fuzz_read_ctf(data, size);
	return 0;
}
