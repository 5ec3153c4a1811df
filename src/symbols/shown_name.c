#include "symbols/shown_name.h"

#include "symbols/demangle.h"

#define LINKER_PREFIX "__dl_"

void usp_write_shown_name(struct usp_buffer *out, const char *name, bool brief)
{
	if (usp_starts_with(name, LINKER_PREFIX)) {
		usp_buffer_text(out, "[linker]");
		name += strlen(LINKER_PREFIX);
	}
	// A symbol's version says nothing about its cost; @plt does.
	const char *suffix = strchrnul(name, '@');
	// In the names of Go and of scripts, @ means something else.
	bool versioned = suffix != name && strcmp(suffix, "@plt") != 0 && !strpbrk(name, " /[(:");
	USP_AUTO_FREE char *bare = strndup(name, suffix - name);
	USP_AUTO_FREE char *demangled = bare ? usp_demangle(bare, brief) : NULL;
	out->failed |= !bare;
	if (bare)
		usp_buffer_text(out, demangled ? demangled : bare);
	if (!versioned)
		usp_buffer_text(out, suffix);
}
