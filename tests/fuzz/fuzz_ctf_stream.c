// The streams and the index of a CTF trace. The metadata stays as the seed has it.
#include "readers.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed USP_UNUSED)
{
	size_t kept = USP_MIN(fuzz_first_file_size(data, size) + strlen(FUZZ_SEPARATOR), size);
	return kept < size ? kept + LLVMFuzzerMutate(data + kept, size - kept, capacity - kept) : size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_read_ctf(data, size);
	fuzz_read(fuzz_folder(), &(struct usp_filter_options){ .time = "50%," });
	return 0;
}
