// The format of a kernel tracepoint, then a NUL and a payload to decode and to word by it.
#include "base/buffer.h"
#include "perfdata/tracepoint.h"
#include "support.h"

enum {
	ID = 7
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t length = strnlen((const char *)data, size);
	USP_AUTO_DEINIT(usp_catalog) struct usp_catalog catalog = { 0 };
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	struct usp_tracepoints *set = usp_tracepoints_create();
	struct usp_tracepoint_format *tracepoint = NULL;
	if (usp_tracepoints_add_format(set, "test", (const char *)data, length, NULL) == USP_OK &&
	    usp_tracepoints_find(set, ID, &catalog, &tracepoint, NULL) == USP_OK && tracepoint && length < size) {
		struct usp_event event = { 0 };
		usp_tracepoint_decode(tracepoint, data + length + 1, size - length - 1, &event);
		if (event.wording)
			event.wording->write(event.wording, &event.stack, &text);
	}
	usp_tracepoints_destroy(set);
	return 0;
}
