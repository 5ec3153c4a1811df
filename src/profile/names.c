#include "profile/names.h"

#include "base/util.h"
#include "symbols/namesakes.h"

enum {
	RUST_HASH_DIGITS = 16
};

size_t usp_name_bare_length(const char *name)
{
	size_t length = usp_unmarked_length(name);
	// The parameters are in the last brackets: a scope may have its own, as the function around a lambda does.
	const char *closing = memrchr(name, ')', length);
	if (!closing || (closing[1] && strchr(":.>,", closing[1])) || memchr(closing, ':', name + length - closing))
		return length;
	size_t depth = 0;
	for (size_t at = closing - name; at > 0; at--) {
		if (name[at] == ')')
			depth++;
		else if (name[at] == '(' && --depth == 0)
			return at;
	}
	return length;
}

/* `length`, less that of an ending which is `mark` and then so many hex digits. */
static size_t without_ending(const char *name, size_t length, const char *mark, size_t digits)
{
	size_t ending = strlen(mark) + digits;
	bool found = length > ending && usp_starts_with(name + length - ending, mark) &&
		     strspn(name + length - digits, "0123456789abcdef") >= digits;
	return found ? length - ending : length;
}

size_t usp_name_stable_length(const char *name)
{
	static const char *const numbered[] = { ".isra.", ".constprop.", ".part.",  ".cold.",
						".llvm.", ".lto_priv.",	 ".__uniq." };
	const char *clone = strstr(name, " [clone ");
	size_t length = clone ? (size_t)(clone - name) : strlen(name);
	for (size_t i = 0; i < USP_COUNT(numbered); i++) {
		const char *mark = strstr(name, numbered[i]);
		if (mark && strspn(mark + strlen(numbered[i]), "0123456789"))
			length = USP_MIN(length, (size_t)(mark - name));
	}
	length = without_ending(name, length, ".cold", 0);
	return without_ending(name, length, "::h", RUST_HASH_DIGITS);
}
