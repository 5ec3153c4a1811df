#include "record/process/live_code.h"

#include <sys/uio.h>

#include "unwind/pages.h"

enum {
	LOOK_BACK = 256,  // A loop leads there.
	LEAST_AHEAD = 64, // More than any instruction takes.
};

static void read_around(struct usp_live_code *code, uint64_t address)
{
	code->address = address - USP_MIN(address % USP_MIN_PAGE, (uint64_t)LOOK_BACK);
	// A read stops short only between its parts, and the next page may not be mapped.
	size_t in_page = USP_MIN_PAGE - code->address % USP_MIN_PAGE;
	struct iovec ours = { code->bytes, sizeof(code->bytes) };
	struct iovec theirs[] = { { (void *)(uintptr_t)code->address, in_page },
				  { (void *)(uintptr_t)(code->address + in_page), sizeof(code->bytes) - in_page } };
	ssize_t count = process_vm_readv(code->pid, &ours, 1, theirs, USP_COUNT(theirs), 0);
	code->size = count > 0 ? count : 0;
}

static const uint8_t *fetch(void *context, uint64_t address, size_t *size)
{
	struct usp_live_code *code = context;
	if (address < code->address || address - code->address + LEAST_AHEAD > code->size)
		read_around(code, address);
	size_t start = address - code->address;
	*size = code->size - USP_MIN(start, code->size);
	return code->bytes + start;
}

struct usp_code_source usp_live_code_source(struct usp_live_code *code)
{
	return (struct usp_code_source){ fetch, code };
}
