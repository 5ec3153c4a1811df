#include <libiberty/demangle.h>

#include "symbols/state.h"

void usp_demangle(const char *name, struct usp_buffer *out)
{
	USP_AUTO_FREE char *text =
		rust_demangle(name, 0) ?: cplus_demangle_v3(name, DMGL_PARAMS | DMGL_ANSI | DMGL_VERBOSE);
	usp_buffer_text(out, text ?: name);
}
