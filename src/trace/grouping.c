#include "trace/grouping.h"

char *usp_next_key_name(char **list)
{
	char *name;
	do
		name = strsep(list, ", \t");
	while (name && !*name);
	return name;
}

enum usp_status usp_grouping_add(struct usp_grouping *grouping, const struct usp_catalog *catalog, const char *field,
				 struct usp_error *err)
{
	if (grouping->count == USP_MAX_GROUP_FIELDS)
		return usp_fail(err, USP_E_INVALID, "the limit is %d fields to sort by", USP_MAX_GROUP_FIELDS);
	USP_TRY(usp_selector_create(catalog, field, &grouping->fields[grouping->count], err));
	grouping->count++;
	return USP_OK;
}

bool usp_grouping_read(struct usp_grouping *grouping, const struct usp_event *event, struct usp_interner *strings,
		       struct usp_group *group)
{
	for (size_t i = 0; i < grouping->count; i++) {
		grouping->text.count = 0;
		if (group->values[i] || !usp_selector_text(grouping->fields[i], event, &grouping->text))
			continue;
		group->values[i] = usp_intern_string(strings, usp_buffer_string(&grouping->text));
		if (!group->values[i] || grouping->text.failed)
			return false;
	}
	return true;
}

void usp_grouping_deinit(struct usp_grouping *grouping)
{
	for (size_t i = 0; i < grouping->count; i++)
		usp_selector_destroy(grouping->fields[i]);
	usp_buffer_deinit(&grouping->text);
}
