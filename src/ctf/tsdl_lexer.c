#include <ctype.h>

#include "ctf/tsdl.h"

static bool is_word_start(char c)
{
	return c == '_' || (uint8_t)((c | 0x20) - 'a') < 26;
}

static bool is_word_part(char c)
{
	return is_word_start(c) || isdigit((uint8_t)c);
}

static enum usp_status skip_blanks(struct tsdl_parser *parser)
{
	for (const char *at = parser->at;; parser->at = at) {
		if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
			parser->line += *at++ == '\n';
		} else if (at[0] == '/' && at[1] == '/') {
			at += strcspn(at, "\r\n");
		} else if (at[0] == '/' && at[1] == '*') {
			const char *close = strstr(at + 2, "*/");
			if (!close)
				return tsdl_fail(parser, "this comment is never closed");
			for (; at < close + 2; at++)
				parser->line += *at == '\n';
		} else {
			return USP_OK;
		}
	}
}

static enum usp_status read_number(struct tsdl_parser *parser)
{
	char *end;
	errno = 0;
	parser->token.number = strtoull(parser->at, &end, 0);
	if (errno)
		return tsdl_fail(parser, "a number does not fit in 64 bits");
	parser->at = end + strspn(end, "uUlL");
	return is_word_part(*parser->at) ? tsdl_fail(parser, "a number is malformed") : USP_OK;
}

/* Starts after the backslash. */
static char read_escape(const char **at)
{
	static const char letters[] = "abfnrtve", codes[] = "\a\b\f\n\r\t\v\033";
	bool hex = (**at | 0x20) == 'x' && isxdigit((uint8_t)(*at)[1]);
	*at += hex;
	char digits[4] = { 0 };
	size_t count = strspn(*at, hex ? "0123456789abcdefABCDEF" : "01234567");
	count = USP_MIN(count, sizeof(digits) - 1);
	memcpy(digits, *at, count);
	*at += count;
	if (count)
		return strtoul(digits, NULL, hex ? 16 : 8);
	const char *letter = strchr(letters, *(*at)++);
	return letter ? codes[letter - letters] : (*at)[-1];
}

static enum usp_status read_string(struct tsdl_parser *parser)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	const char *at = parser->at;
	for (char quote = *at++; *at != quote;) {
		if (!*at || (*at == '\\' && !at[1]))
			return tsdl_fail(parser, "a string is never closed, or holds a NUL byte");
		parser->line += *at == '\n';
		char c = *at++;
		usp_buffer_char(&text, c == '\\' ? read_escape(&at) : c);
	}
	parser->at = at + 1;
	parser->token.text = usp_arena_strdup(&parser->schema->arena, usp_buffer_string(&text));
	parser->token.length = strlen(usp_buffer_string(&text));
	return parser->token.text && !text.failed ? USP_OK : usp_fail_nomem(parser->err);
}

static size_t punctuation_length(const char *text)
{
	if (usp_starts_with(text, "..."))
		return 3;
	return usp_starts_with(text, ":=") ? 2 : 1;
}

enum usp_status usp_tsdl_advance(struct tsdl_parser *parser)
{
	struct tsdl_token *token = &parser->token;
	parser->last_line = token->line;
	enum usp_status status = skip_blanks(parser);
	const char *start = parser->at += *parser->at == 'L' && (parser->at[1] == '"' || parser->at[1] == '\'');
	*token = (struct tsdl_token){ .text = start, .line = parser->line };
	if (status != USP_OK || start >= parser->end)
		return status;
	if (*start == '"' || *start == '\'') {
		token->kind = TSDL_STRING;
		return read_string(parser);
	}
	if (is_word_start(*start)) {
		token->kind = TSDL_WORD;
		while (is_word_part(*parser->at))
			parser->at++;
	} else if (isdigit((uint8_t)*start)) {
		token->kind = TSDL_NUMBER;
		USP_TRY(read_number(parser));
	} else if (*start && strchr("{}[]()<>;,.:=*+-", *start)) {
		token->kind = TSDL_PUNCTUATION;
		parser->at += punctuation_length(start);
	} else {
		return tsdl_fail(parser, "the byte 0x%02x has no place here", (uint8_t)*start);
	}
	token->length = parser->at - start;
	return USP_OK;
}

void usp_tsdl_set_unexpected(struct tsdl_parser *parser, const char *what)
{
	if (parser->token.kind == TSDL_END)
		usp_error_set(parser->err, USP_E_CORRUPT, "expected %s, but the metadata ends", what);
	else
		usp_error_set(parser->err, USP_E_CORRUPT, "expected %s, not '%.*s'", what,
			      (int)USP_MIN(parser->token.length, 60), parser->token.text);
}

enum usp_status usp_tsdl_expect(struct tsdl_parser *parser, const char *text)
{
	if (tsdl_at(parser, text))
		return usp_tsdl_advance(parser);
	char quoted[16];
	snprintf(quoted, sizeof(quoted), "'%s'", text);
	return tsdl_unexpected(parser, quoted);
}

bool usp_tsdl_at_keyword(const struct tsdl_parser *parser)
{
	static const char *const keywords[] = { "align",  "callsite", "clock",	   "enum",    "env",
						"event",  "integer",  "stream",	   "string",  "floating_point",
						"struct", "trace",    "typealias", "typedef", "variant" };
	for (size_t i = 0; i < USP_COUNT(keywords); i++)
		if (*parser->token.text == *keywords[i] && tsdl_at(parser, keywords[i]))
			return true;
	return false;
}

static enum usp_status read_dotted_words(struct tsdl_parser *parser, const char **out)
{
	parser->scratch.count = 0;
	for (bool more = true; more;) {
		if (parser->token.kind != TSDL_WORD)
			return tsdl_unexpected(parser, "a name");
		usp_buffer_append(&parser->scratch, parser->token.text, parser->token.length);
		USP_TRY(usp_tsdl_advance(parser));
		more = tsdl_at(parser, ".");
		if (more) {
			usp_buffer_char(&parser->scratch, '.');
			USP_TRY(usp_tsdl_advance(parser));
		}
	}
	*out = usp_intern_string(&parser->schema->words, usp_buffer_string(&parser->scratch));
	return *out && !parser->scratch.failed ? USP_OK : usp_fail_nomem(parser->err);
}

enum usp_status usp_tsdl_value(struct tsdl_parser *parser, struct tsdl_value *out)
{
	bool negative = tsdl_at(parser, "-"), sign = negative || tsdl_at(parser, "+");
	if (sign)
		USP_TRY(usp_tsdl_advance(parser));
	const struct tsdl_token *token = &parser->token;
	*out = (struct tsdl_value){ token->kind, token->kind == TSDL_STRING ? token->text : "", token->number,
				    negative && token->number };
	if (token->kind != TSDL_NUMBER && (sign || (token->kind != TSDL_STRING && token->kind != TSDL_WORD)))
		return tsdl_unexpected(parser, sign ? "a number" : "a value");
	if (negative && token->number > (uint64_t)INT64_MAX + 1)
		return tsdl_fail(parser, "a number does not fit in 64 bits");
	return token->kind == TSDL_WORD ? read_dotted_words(parser, &out->text) : usp_tsdl_advance(parser);
}

bool usp_tsdl_is_one_of(const struct tsdl_value *value, const char *words)
{
	size_t length = strlen(value->text);
	for (const char *word = words; length && (word = strchr(word, ' '));)
		if (strncasecmp(++word, value->text, length) == 0 && word[length] == ' ')
			return true;
	return false;
}

enum usp_status usp_tsdl_unsigned(struct tsdl_parser *parser, const char *name, const struct tsdl_value *value,
				  uint64_t *out)
{
	if (value->kind != TSDL_NUMBER || value->negative)
		return tsdl_fail(parser, "'%s' must be a number that is not negative", name);
	*out = value->magnitude;
	return USP_OK;
}

enum usp_status usp_tsdl_boolean(struct tsdl_parser *parser, const char *name, const struct tsdl_value *value,
				 bool *out)
{
	*out = value->magnitude || usp_tsdl_is_one_of(value, " true ");
	if (*out || value->kind == TSDL_NUMBER || usp_tsdl_is_one_of(value, " false "))
		return USP_OK;
	return tsdl_fail(parser, "'%s' must be true or false", name);
}

enum usp_status usp_tsdl_byte_order(struct tsdl_parser *parser, const struct tsdl_value *value, bool *big_endian,
				    bool *native)
{
	*big_endian = usp_tsdl_is_one_of(value, " be network ");
	*native = usp_tsdl_is_one_of(value, " native ");
	if (*big_endian || *native || usp_tsdl_is_one_of(value, " le "))
		return USP_OK;
	return tsdl_fail(parser, "'byte_order' must be le, be, network or native");
}
