/* The parser of CTF 2 metadata: what its two files share.
 *
 * Errors are sticky: after the first, getters yield their defaults, so check `status` before using what they gave. */
#pragma once

#include <json.h>

#include "ctf/schema.h"

struct ctf_json_parser {
	struct ctf_schema *schema;
	struct usp_interner alias_names;
	USP_VEC(struct ctf_type *) aliases;
	struct usp_map stream_ids;
	bool has_preamble, has_trace_class;
	unsigned line;
	enum usp_status status;
	struct usp_error *err;
};

#define ctf_json_fail(parser, ...)                                                                                   \
	((parser)->status == USP_OK ? (void)((parser)->status = usp_fail((parser)->err, USP_E_CORRUPT, __VA_ARGS__)) \
				    : (void)0)

/** Notes a lack of memory unless `ok`. Returns whether all is well. */
bool usp_ctf_json_check(struct ctf_json_parser *parser, bool ok);

/** A property of that type, or NULL. `object` may be NULL. */
json_object *usp_ctf_json_get(struct ctf_json_parser *parser, json_object *object, const char *key, json_type type,
			      bool required);
/** Lives as long as the schema. NULL if absent, unless it is required: then "". */
const char *usp_ctf_json_text(struct ctf_json_parser *parser, json_object *object, const char *key, bool required);
uint64_t usp_ctf_json_unsigned(struct ctf_json_parser *parser, json_object *object, const char *key, bool required,
			       uint64_t fallback);
/** Checks the attributes and extensions that any object may have. */
void usp_ctf_json_extras(struct ctf_json_parser *parser, json_object *object);

/** The field class at a key, or NULL. */
struct ctf_type *usp_ctf_json_type(struct ctf_json_parser *parser, json_object *object, const char *key, bool required);
