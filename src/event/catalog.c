#include "event/catalog.h"

void usp_catalog_deinit(struct usp_catalog *catalog)
{
	USP_FOR_EACH(facility, &catalog->facilities)
		usp_vec_deinit(&(*facility)->event_types);
	usp_vec_deinit(&catalog->event_types);
	usp_vec_deinit(&catalog->facilities);
	usp_vec_deinit(&catalog->global_types);
	usp_interner_deinit(&catalog->names);
	usp_interner_deinit(&catalog->facility_names);
	usp_interner_deinit(&catalog->strings);
	usp_arena_deinit(&catalog->arena);
}

static struct usp_facility *facility_of(struct usp_catalog *catalog, const char *event_name)
{
	const char *colon = strchr(event_name, ':');
	struct usp_facility *facility = NULL;
	if (!usp_vec_reserve(&catalog->facilities, 1))
		return NULL;
	size_t length = colon ? (size_t)(colon - event_name) : 0;
	uint32_t id = usp_interner_find(&catalog->facility_names, event_name, length);
	if (id != USP_NO_ID)
		return catalog->facilities.items[id];
	if (!(facility = usp_arena_alloc(&catalog->arena, 1, sizeof(*facility))) ||
	    (id = usp_intern(&catalog->facility_names, event_name, length)) == USP_NO_ID)
		return NULL;
	facility->name = catalog->facility_names.keys.items[id].data;
	return catalog->facilities.items[catalog->facilities.count++] = facility;
}

static bool keep_string(struct usp_catalog *catalog, const char **text)
{
	return !*text || (*text = usp_intern_string(&catalog->strings, *text));
}

static struct usp_event_type *add_event_type(struct usp_catalog *catalog, const struct usp_event_type *prototype)
{
	struct usp_event_type *type = usp_arena_copy(&catalog->arena, prototype, sizeof(*type));
	struct usp_facility *facility = facility_of(catalog, prototype->name);
	if (!type || !facility || !usp_vec_reserve(&catalog->event_types, 1))
		return NULL;
	type->unit = type->unit ?: "events";
	type->name_id = usp_intern(&catalog->names, type->name, strlen(type->name));
	type->id = catalog->event_types.count;
	type->id_in_facility = facility->event_types.count;
	type->facility = facility;
	if (type->name_id == USP_NO_ID || !keep_string(catalog, &type->description) ||
	    !keep_string(catalog, &type->alias) || !keep_string(catalog, &type->unit) ||
	    !keep_string(catalog, &type->origin) || !usp_vec_push(&facility->event_types, type))
		return NULL;
	type->name = catalog->names.keys.items[type->name_id].data;
	return catalog->event_types.items[catalog->event_types.count++] = type;
}

struct usp_event_type *usp_registry_declare(struct usp_registry *registry, const struct usp_event_type *prototype)
{
	if (registry->next == registry->declared.count) {
		struct usp_event_type *type = add_event_type(registry->catalog, prototype);
		if (!type || !usp_vec_push(&registry->declared, type))
			return NULL;
	}
	return registry->declared.items[registry->next++];
}

void usp_registry_deinit(struct usp_registry *registry)
{
	usp_vec_deinit(&registry->declared);
}

const char *usp_facility_name(const struct usp_facility *facility)
{
	return facility->name;
}

const struct usp_event_type *usp_facility_event_type(const struct usp_facility *facility, size_t id)
{
	return id < facility->event_types.count ? facility->event_types.items[id] : NULL;
}

const char *usp_event_type_name(const struct usp_event_type *type)
{
	return type->name;
}

const char *usp_event_type_description(const struct usp_event_type *type)
{
	return type->description ?: "";
}

const struct usp_facility *usp_event_type_facility(const struct usp_event_type *type)
{
	return type->facility;
}

size_t usp_event_type_id(const struct usp_event_type *type)
{
	return type->id;
}

size_t usp_event_type_id_in_facility(const struct usp_event_type *type)
{
	return type->id_in_facility;
}

const struct usp_field *usp_event_type_root(const struct usp_event_type *type)
{
	return type->roots[USP_SCOPE_PAYLOAD];
}

const struct usp_type *usp_event_type_payload(const struct usp_event_type *type)
{
	const struct usp_field *root = usp_event_type_root(type);
	return root ? root->type : NULL;
}

const struct usp_field *usp_event_type_find_field(const struct usp_event_type *type, const char *name)
{
	const struct usp_field *field = NULL;
	for (int scope = USP_SCOPE_PAYLOAD; scope >= 0 && !field; scope--)
		if (type->roots[scope])
			field = usp_field_find_child(type->roots[scope], name);
	return field;
}
