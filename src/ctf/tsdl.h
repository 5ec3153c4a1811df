/* The parser of TSDL, the metadata language of CTF 1.8: what its three files share. */
#pragma once

#include "ctf/schema.h"

enum tsdl_token_kind {
	TSDL_END,
	TSDL_WORD,
	TSDL_NUMBER,
	TSDL_STRING,
	TSDL_PUNCTUATION,
};

struct tsdl_token {
	enum tsdl_token_kind kind;
	const char *text; // In the metadata, or for a string in the arena, with its escapes undone.
	size_t length;
	uint64_t number;
	unsigned line;
};

/** The right side of an attribute. */
struct tsdl_value {
	enum tsdl_token_kind kind; // A word may have dots.
	const char *text;	   // "" for a number.
	uint64_t magnitude;
	bool negative;
};

struct tsdl_binding {
	struct ctf_type *type;
	unsigned scope; // Its depth.
};

/** Puts back what a declaration shadowed when its scope ends. */
struct tsdl_shadowed {
	uint32_t name;
	struct tsdl_binding binding;
};

struct tsdl_parser {
	struct ctf_schema *schema;
	const char *at, *end;
	unsigned line, last_line; // The second is that of the token before this one.
	struct tsdl_token token;
	struct usp_error *err;

	struct usp_interner names; // Of types, as in "unsigned long" and "struct x".
	USP_VEC(struct tsdl_binding) bindings;
	USP_VEC(struct tsdl_shadowed) shadowed;
	unsigned scope, depth;
	struct usp_buffer scratch;
};

#define tsdl_fail(parser, ...) usp_fail((parser)->err, USP_E_CORRUPT, __VA_ARGS__)

/* tsdl_lexer.c */

enum usp_status usp_tsdl_advance(struct tsdl_parser *parser);

/** Whether the token is this word or punctuation. */
static inline bool tsdl_at(const struct tsdl_parser *parser, const char *text)
{
	const struct tsdl_token *token = &parser->token;
	return token->kind != TSDL_STRING && token->length == strlen(text) &&
	       memcmp(token->text, text, token->length) == 0;
}

void usp_tsdl_set_unexpected(struct tsdl_parser *parser, const char *what);
/** Fails with "expected WHAT, not TOKEN". A macro, as usp_fail is. */
#define tsdl_unexpected(parser, what) (usp_tsdl_set_unexpected(parser, what), (enum usp_status)USP_E_CORRUPT)
enum usp_status usp_tsdl_expect(struct tsdl_parser *parser, const char *text);
bool usp_tsdl_at_keyword(const struct tsdl_parser *parser);
/** The text lives as long as the schema. */
enum usp_status usp_tsdl_value(struct tsdl_parser *parser, struct tsdl_value *out);
/** Whether the value is one of some words, each of which has a space before and after it. Letter case is ignored. */
bool usp_tsdl_is_one_of(const struct tsdl_value *value, const char *words);

/* Each checks an attribute's value. */
enum usp_status usp_tsdl_unsigned(struct tsdl_parser *parser, const char *name, const struct tsdl_value *value,
				  uint64_t *out);
enum usp_status usp_tsdl_boolean(struct tsdl_parser *parser, const char *name, const struct tsdl_value *value,
				 bool *out);
enum usp_status usp_tsdl_byte_order(struct tsdl_parser *parser, const struct tsdl_value *value, bool *big_endian,
				    bool *native);

/* tsdl_types.c */

/** Parses a type where no name follows it. */
enum usp_status usp_tsdl_type(struct tsdl_parser *parser, struct ctf_type **out);
bool usp_tsdl_at_declaration(const struct tsdl_parser *parser);
/** A typealias, a typedef or a named compound type, with its semicolon. */
enum usp_status usp_tsdl_declaration(struct tsdl_parser *parser);
void usp_tsdl_open_scope(struct tsdl_parser *parser);
void usp_tsdl_close_scope(struct tsdl_parser *parser);

/* tsdl_scalars.c: each starts at the brace. */

enum usp_status usp_tsdl_integer(struct tsdl_parser *parser, struct ctf_type *type);
enum usp_status usp_tsdl_float(struct tsdl_parser *parser, struct ctf_type *type);
enum usp_status usp_tsdl_string(struct tsdl_parser *parser, struct ctf_type *type);
enum usp_status usp_tsdl_enumerators(struct tsdl_parser *parser, struct ctf_type *type);
