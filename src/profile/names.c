#include "profile/names.h"

#include "base/util.h"
#include "symbols/namesakes.h"

enum {
	RUST_HASH_DIGITS = 16
};

size_t usp_name_bare_length(const char *name)
{
	const char *opening = strchrnul(name, '(');
	while (usp_starts_with(opening, "(anonymous namespace)") || usp_starts_with(opening, "()("))
		opening = strchrnul(opening + 1, '('); // The second is the end of operator().
	size_t unmarked = usp_unmarked_length(name);
	return USP_MIN((size_t)(opening - name), unmarked);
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
