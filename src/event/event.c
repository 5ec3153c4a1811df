/* The public view of an event. */
#include "event/field.h"

const struct usp_event_type *usp_event_type_of(const struct usp_event *event)
{
	return event->type;
}

#define DEFINE_GETTER(member, type, flag)                                   \
	bool usp_event_##member(const struct usp_event *event, type *value) \
	{                                                                   \
		if (event->has & (flag))                                    \
			*value = event->member;                             \
		return event->has & (flag);                                 \
	}
DEFINE_GETTER(time, int64_t, USP_HAS_TIME)
DEFINE_GETTER(pid, int32_t, USP_HAS_PID)
DEFINE_GETTER(tid, int32_t, USP_HAS_TID)
DEFINE_GETTER(cpu, int32_t, USP_HAS_CPU)
DEFINE_GETTER(period, uint64_t, USP_HAS_PERIOD)

const char *usp_event_comm(const struct usp_event *event)
{
	return event->comm;
}

size_t usp_event_stack(const struct usp_event *event, const uint64_t **addresses)
{
	*addresses = event->stack.addresses;
	return event->stack.count;
}

static bool locate_nested(const struct usp_event *event, const struct usp_field *field, struct usp_datum *out);

static inline bool locate(const struct usp_event *event, const struct usp_field *field, struct usp_datum *out)
{
	if (field->row)
		return locate_nested(event, field, out);
	*out = usp_event_datum(event, field);
	return event->type->roots[field->scope] == field->root && out->row;
}

static bool locate_nested(const struct usp_event *event, const struct usp_field *field, struct usp_datum *out)
{
	struct usp_datum holder;
	if (!locate(event, field->row->parent, &holder))
		return false;
	if (holder.field->type->class == USP_TYPE_VARIANT)
		*out = usp_datum_option(&holder);
	else if (field->row->selected < usp_datum_value(&holder)->count)
		*out = usp_datum_element(&holder, field->row->selected);
	else
		return false;
	bool chosen = out->field == field->row;
	out->field = field;
	return chosen;
}

bool usp_event_read_unsigned(const struct usp_event *event, const struct usp_field *field, uint64_t *value)
{
	struct usp_datum datum;
	if (!usp_type_is_integer(field->type) || !locate(event, field, &datum))
		return false;
	*value = usp_datum_value(&datum)->integer;
	return true;
}

bool usp_event_read_signed(const struct usp_event *event, const struct usp_field *field, int64_t *value)
{
	return usp_event_read_unsigned(event, field, (uint64_t *)value);
}

bool usp_event_read_float(const struct usp_event *event, const struct usp_field *field, double *value)
{
	struct usp_datum datum;
	if (field->type->class != USP_TYPE_FLOAT || !locate(event, field, &datum))
		return false;
	*value = usp_datum_value(&datum)->real;
	return true;
}

bool usp_event_read_bytes(const struct usp_event *event, const struct usp_field *field, const char **bytes,
			  size_t *size)
{
	struct usp_datum datum;
	bool text = field->type->class == USP_TYPE_STRING;
	if ((!text && field->type->class != USP_TYPE_BLOB) || !locate(event, field, &datum))
		return false;
	const struct usp_value *value = usp_datum_value(&datum);
	*bytes = value->bytes;
	*size = text ? usp_string_length(value) : value->count;
	return true;
}

bool usp_event_read_length(const struct usp_event *event, const struct usp_field *field, uint64_t *length)
{
	struct usp_datum datum;
	if (!field->child_count || field->type->class == USP_TYPE_STRUCT || !locate(event, field, &datum))
		return false;
	*length = usp_datum_value(&datum)->count;
	return true;
}
