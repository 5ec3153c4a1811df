#include "base/text.h"

#include <ctype.h>

/* Not mbrtowc, which follows the process's locale: outputs are UTF-8 whatever that is. */
size_t usp_utf8_length(const char *text, size_t size)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	uint8_t lead = text[0];
	if (lead < 0x80)
		return 1;
	size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
	if (!length || length > size)
		return 0;
	uint32_t code = lead & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	// U+FFFE and U+FFFF are left out because XML forbids them.
	bool allowed = code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) && (code | 1) != 0xffff;
	return code >= least[length] && allowed ? length : 0;
}

static bool is_control(const char *text, size_t length)
{
	uint8_t lead = text[0];
	return lead < 0x20 || lead == 0x7f || (length == 2 && lead == 0xc2 && (uint8_t)text[1] < 0xa0);
}

static void escape(struct usp_buffer *out, const char *text, size_t size, bool controls)
{
	size_t plain = 0;
	for (size_t pos = 0; pos < size;) {
		size_t length = usp_utf8_length(text + pos, size - pos);
		if (length && !(controls && is_control(text + pos, length))) {
			pos += length;
			continue;
		}
		usp_buffer_append(out, text + plain, pos - plain);
		usp_buffer_printf(out, "\\x%02x", (uint8_t)text[pos]);
		plain = ++pos;
	}
	usp_buffer_append(out, text + plain, size - plain);
}

void usp_text_printable(struct usp_buffer *out, const char *text)
{
	escape(out, text, strlen(text), true);
}

void usp_text_utf8(struct usp_buffer *out, const char *text, size_t size)
{
	escape(out, text, size, false);
}

size_t usp_text_distance(const char *a, const char *b)
{
	enum {
		LONGEST = 64
	};
	size_t rows = strnlen(a, LONGEST), columns = strnlen(b, LONGEST);
	uint8_t cost[LONGEST + 1][LONGEST + 1];
	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			int best = cost[i - 1][j - 1] + (tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]));
			best = USP_MIN(best, USP_MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = USP_MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}
