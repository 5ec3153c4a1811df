#include "perfdata/format_syntax.h"

#include "event/field.h"

#define DIGITS "0123456789"
#define WORD DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

enum {
	MOST_FIELDS = 512,
	MOST_OPERANDS = 512, // In one argument. The parser recurses for each.
};

struct name {
	const char *text;
	size_t length;
};

struct checker {
	const char *at;
	struct name fields[MOST_FIELDS];
	size_t field_count, operands;
	bool in_table; // The parser itself works out the constants there.
};

static bool looks_at(struct checker *checker, const char *characters)
{
	checker->at += strspn(checker->at, " \t");
	return *checker->at && strchr(characters, *checker->at);
}

static bool token(struct checker *checker, const char *text)
{
	bool found = looks_at(checker, text) && usp_starts_with(checker->at, text);
	checker->at += found ? strlen(text) : 0;
	return found;
}

static struct name run_of(struct checker *checker, const char *characters)
{
	size_t length = looks_at(checker, characters) ? strspn(checker->at, characters) : 0;
	if (memmem(checker->at, length, "_PR_FMT", strlen("_PR_FMT"))) // The parser takes some such words for strings.
		length = 0;
	checker->at += length;
	return (struct name){ checker->at - length, length };
}

static bool word(struct checker *checker)
{
	return run_of(checker, WORD).length;
}

static bool setting(struct checker *checker, const char *key, const char *end)
{
	size_t digits = token(checker, key) ? run_of(checker, DIGITS).length : 0;
	return digits && digits < 10 && token(checker, end);
}

/* As in `const char * name`, `u8 name[4 + 2]` and `__data_loc char[] name`. */
static bool declaration(struct checker *checker, struct name *name)
{
	if (!word(checker))
		return false;
	for (*name = (struct name){ 0 }; looks_at(checker, WORD "*");) {
		bool star = token(checker, "*");
		*name = star ? (struct name){ 0 } : run_of(checker, WORD);
		if (!star && !name->length)
			return false;
	}
	if (!name->length || !token(checker, "["))
		return name->length;
	struct name length = run_of(checker, WORD " ()+-*/");
	if (!token(checker, "]"))
		return false;
	if (!length.length && looks_at(checker, WORD))
		*name = run_of(checker, WORD);
	return name->length;
}

static bool fields(struct checker *checker)
{
	while (token(checker, "field:")) {
		if (checker->field_count == MOST_FIELDS ||
		    !declaration(checker, &checker->fields[checker->field_count++]) || !token(checker, ";") ||
		    !setting(checker, "offset:", ";") || !setting(checker, "size:", ";") ||
		    (looks_at(checker, "s") && !setting(checker, "signed:", ";")) || !token(checker, "\n"))
			return false;
	}
	return token(checker, "\n");
}

static bool field_name(struct checker *checker)
{
	struct name name = run_of(checker, WORD);
	for (const struct name *field = checker->fields; field < checker->fields + checker->field_count; field++)
		if (field->length == name.length && memcmp(field->text, name.text, name.length) == 0)
			return !checker->in_table;
	return false;
}

static bool string(struct checker *checker)
{
	if (!token(checker, "\""))
		return false;
	for (; *checker->at != '"'; checker->at++) {
		checker->at += *checker->at == '\\';
		if ((uint8_t)*checker->at < ' ' || (uint8_t)*checker->at > '~')
			return false;
	}
	checker->at++;
	return !looks_at(checker, "\"") || (++checker->operands < MOST_OPERANDS && string(checker));
}

static bool expression(struct checker *checker);

/* The rest of __print_flags() or __print_symbolic(): entries such as `, { 1 << 2, "name" }`. */
static bool table(struct checker *checker)
{
	size_t operands = checker->operands;
	checker->in_table = true;
	do {
		checker->operands = operands;
		if (!token(checker, ",") || !token(checker, "{") || !expression(checker) || !token(checker, ",") ||
		    !(string(checker) || token(checker, "((void *)0)") || token(checker, "0")) || !token(checker, "}"))
			return false;
	} while (!token(checker, ")"));
	checker->in_table = false;
	return true;
}

/* As in `(unsigned long)`, if an operand follows. The opening parenthesis has been read. */
static bool cast(struct checker *checker)
{
	const char *start = checker->at;
	struct name type = run_of(checker, WORD " ");
	bool named = type.length && !memmem(type.text, type.length, "REC", 3);
	token(checker, "*");
	if (named && token(checker, ")") && looks_at(checker, WORD "("))
		return true;
	checker->at = start;
	return false;
}

static bool operand(struct checker *checker)
{
	if (++checker->operands > MOST_OPERANDS)
		return false;
	if (token(checker, "-") || token(checker, "~") || (!checker->in_table && token(checker, "!")))
		return looks_at(checker, WORD "(!") && operand(checker);
	if (token(checker, "REC->") || token(checker, "(REC)->"))
		return field_name(checker) && (!token(checker, "[") || (word(checker) && token(checker, "]")));
	if (token(checker, "("))
		return cast(checker) ? operand(checker) : expression(checker) && token(checker, ")");
	if (checker->in_table)
		return !token(checker, "REC") && word(checker);
	if (token(checker, "__get_str(") || token(checker, "__get_rel_str(") ||
	    token(checker, "__get_dynamic_array(") || token(checker, "__get_dynamic_array_len("))
		return field_name(checker) && token(checker, ")");
	if (token(checker, "'"))
		return run_of(checker, WORD " *+-.?").length < 2 && token(checker, "'");
	if (token(checker, "__print_hex("))
		return expression(checker) && token(checker, ",") && expression(checker) && token(checker, ")");
	if (token(checker, "__print_symbolic("))
		return expression(checker) && table(checker);
	if (token(checker, "__print_flags("))
		return expression(checker) && token(checker, ",") && string(checker) && table(checker);
	return looks_at(checker, "\"") ? string(checker) : !token(checker, "REC") && word(checker);
}

static bool binary_operator(struct checker *checker)
{
	static const char *const of_constants[] = { "||", "&&", "<<", ">>", "<=", ">=", "==",
						    "!=", "|",	"&",  "<",  ">",  "+",	"-" };
	for (size_t i = 0; i < USP_COUNT(of_constants); i++)
		if (token(checker, of_constants[i]))
			return !strchr("+-><", *checker->at);
	return !checker->in_table && (token(checker, "*") || token(checker, "^"));
}

/* The parser divides constants, and takes `a / 2 * 0` for `a / (2 * 0)`. */
static bool divisor(struct checker *checker)
{
	struct name number = run_of(checker, WORD);
	return !checker->in_table && number.length && strtoull(number.text, NULL, 0) && !looks_at(checker, "*/%");
}

static bool expression(struct checker *checker)
{
	if (!operand(checker) || ((token(checker, "/") || token(checker, "%")) && !divisor(checker)))
		return false;
	if (looks_at(checker, "|&<>=!+-*^"))
		return binary_operator(checker) && expression(checker);
	return checker->in_table || !token(checker, "?") ||
	       (expression(checker) && token(checker, ":") && expression(checker));
}

static bool print_format(struct checker *checker)
{
	bool good = token(checker, "print fmt:") && string(checker);
	while (good && token(checker, ",")) {
		checker->operands = 0;
		good = expression(checker);
	}
	return good && token(checker, "\n") && !*checker->at;
}

/* The parser leaks on a field's attributes, such as `__attribute__((user))`, and we have no use for them. */
static void erase_attributes(char *text)
{
	const char *end = strstr(text, "\nprint fmt:") ?: strchr(text, '\0');
	for (char *at = text; (at = strstr(at, "__attribute__((")) && at < end;) {
		char *close = strstr(at, "))");
		if (!close)
			break;
		memset(at, ' ', close + strspn(close, ")") - at);
	}
}

size_t usp_format_screen(char *text)
{
	erase_attributes(text);
	struct checker checker = { .at = text };
	if (!token(&checker, "name:") || !word(&checker) || !token(&checker, "\n") || !setting(&checker, "ID:", "\n") ||
	    !token(&checker, "format:\n") || !fields(&checker) || !fields(&checker))
		return 0;
	size_t described = checker.at - text;
	return print_format(&checker) ? (size_t)(checker.at - text) : described;
}
