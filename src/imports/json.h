/* What the formats that are JSON share. A parsed value has no place in its file, so a fault of shape is placed by its
 * path instead, as in "profiles[0]: samples[3]: ...". */
#pragma once

#include <json.h>

#include "imports/import.h"

typedef enum usp_status usp_json_loader(struct usp_import *import, json_object *root, struct usp_error *err);

usp_json_loader usp_load_speedscope, usp_load_cpuprofile;

/** Whether the start of a file is that of a JSON object in which one of the words occurs. The list ends with NULL. */
bool usp_import_json_mentions(const uint8_t *start, size_t size, const char *const *words);

/** The `open` of every such format. It goes by the members of the root, which may lie past a probe's reach. */
enum usp_status usp_import_json_open(struct usp_intake *intake, const struct usp_source_options *options,
				     struct usp_source **out, struct usp_error *err);

/** A member that must be there. */
enum usp_status usp_json_member(json_object *object, const char *key, json_type type, json_object **out,
				struct usp_error *err);

/** A member that may be missing or null, which gives NULL. */
enum usp_status usp_json_optional(json_object *object, const char *key, json_type type, json_object **out,
				  struct usp_error *err);

/** The text of an optional member; "" if it is missing. */
enum usp_status usp_json_optional_text(json_object *object, const char *key, const char **out, struct usp_error *err);

/** A number times `scale`, to the nearest integer. */
enum usp_status usp_json_scaled(json_object *number, uint64_t scale, int64_t *out, struct usp_error *err);

/** The same for a member, which is 0 if it is not `required` and is missing or null. */
enum usp_status usp_json_scaled_member(json_object *object, const char *key, bool required, uint64_t scale,
				       int64_t *out, struct usp_error *err);
