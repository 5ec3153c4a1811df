#include "symbols/shown_name.h"

#include "symbols/demangle.h"
#include "symbols/namesakes.h"

#define LINKER_PREFIX "__dl_"

enum {
	MODULE_HASH_DIGITS = 32
};

/** Under control flow integrity, clang ends a local function's name with $ and a hash, which demanglers refuse. */
static bool demangle_without_hash(char *name, struct usp_buffer *out)
{
	char *dollar = strrchr(name, '$');
	if (!dollar || strspn(dollar + 1, "0123456789abcdef") != MODULE_HASH_DIGITS || dollar[1 + MODULE_HASH_DIGITS])
		return false;
	*dollar = '\0';
	return usp_demangle(name, false, out);
}

static void write_symbol(struct usp_buffer *out, const char *name, bool as_addr2line)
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
	out->failed |= !bare;
	if (bare && !usp_demangle(bare, as_addr2line, out) && (as_addr2line || !demangle_without_hash(bare, out)))
		usp_buffer_append(out, name, suffix - name);
	if (!versioned)
		usp_buffer_text(out, suffix);
}

void usp_write_shown_name(struct usp_buffer *out, const char *name, bool as_addr2line)
{
	size_t length = usp_unmarked_length(name);
	USP_AUTO_FREE char *unmarked = name[length] ? strndup(name, length) : NULL;
	write_symbol(out, unmarked ?: name, as_addr2line);
	if (unmarked)
		usp_buffer_text(out, name + length);
}
