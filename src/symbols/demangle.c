#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1 // Keeps libiberty from declaring its own.
#include <libiberty/demangle.h>

char *usp_demangle(const char *name, bool brief)
{
	// Rust comes first, because its older names are also valid C++. Verbose, they would end in a hash.
	int options = DMGL_PARAMS | DMGL_ANSI;
	char *rust = rust_demangle(name, options);
	return rust ? rust : cplus_demangle_v3(name, brief ? options : options | DMGL_VERBOSE);
}
