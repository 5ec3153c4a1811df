#include "unwind/arch/idiom.h"

static bool digit_matches(char digit, unsigned value)
{
	return digit == '?' || digit == "0123456789abcdef"[value];
}

static bool matches(const char *pattern, const struct usp_code_window *code)
{
	size_t digits_before_pc = 0;
	for (const char *digit = pattern; *digit != '|'; digit++)
		digits_before_pc += *digit != ' ';
	for (size_t at = USP_CODE_REACH - digits_before_pc / 2;; at++, pattern += 2) {
		while (*pattern == ' ' || *pattern == '|')
			pattern++;
		if (!*pattern)
			return true;
		if (at < code->start || at >= code->end || !digit_matches(pattern[0], code->bytes[at] >> 4) ||
		    !digit_matches(pattern[1], code->bytes[at] & 15))
			return false;
	}
}

const struct usp_idiom *usp_idiom_find(const struct usp_arch *arch, const struct usp_code_window *code, unsigned uses)
{
	for (const struct usp_idiom *idiom = arch->idioms; idiom->code; idiom++)
		if ((uses & USP_BIT(idiom->use)) && matches(idiom->code, code))
			return idiom;
	return NULL;
}

bool usp_idiom_follows_call(const struct usp_arch *arch, const struct usp_code_window *code)
{
	for (const char *const *call = arch->calls; *call; call++)
		if (matches(*call, code))
			return true;
	return false;
}
