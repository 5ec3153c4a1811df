/* libtraceevent trusts a format: it divides by zero, and reads wherever an index or a length leads. A recording's
 * formats and payloads may be damaged, so only those that can do neither are run. */
#include "perfdata/print_format.h"

#include <ctype.h>
#include <event-parse.h>
#include <limits.h>

#include "base/buffer.h"
#include "event/field.h"

enum {
	LARGEST_PAYLOAD = 1 << 16,
	ROOM = 3 * LARGEST_PAYLOAD, // A field's place, then an offset and a length of 16 bits each.
	WIDEST_DIGITS = 3,
};

struct usp_print_format {
	struct usp_wording wording;
	struct tep_event *event;
	const void *raw;
	size_t size;
	char *padded; // ROOM bytes, all zero between two events. Made on first use.
	const struct usp_space *kernel;
};

static bool is_constant(const struct tep_print_arg *arg, long long least, long long most)
{
	long long value = arg && arg->type == TEP_PRINT_ATOM ? strtoll(arg->atom.atom, NULL, 0) : least - 1;
	return value >= least && value <= most;
}

static bool is_safe(const struct tep_print_arg *arg, unsigned depth);

static bool is_safe_operation(const struct tep_print_arg_op *op, unsigned depth)
{
	if (!op->op || !op->left || !op->right || !is_safe(op->left, depth) || !is_safe(op->right, depth))
		return false;
	if (op->op[0] == '/' || op->op[0] == '%')
		return is_constant(op->right, 1, LLONG_MAX);
	if (op->op[0] == '[')
		return op->left->type == TEP_PRINT_FIELD && is_constant(op->right, 0, UINT8_MAX);
	return op->op[0] != '?' || op->right->type == TEP_PRINT_OP;
}

static bool is_safe(const struct tep_print_arg *arg, unsigned depth)
{
	if (!arg || depth++ >= USP_MAX_NESTING)
		return false;
	switch (arg->type) {
	case TEP_PRINT_NULL:
	case TEP_PRINT_ATOM:
	case TEP_PRINT_FIELD:
	case TEP_PRINT_STRING:
		return true;
	case TEP_PRINT_FLAGS:
		return is_safe(arg->flags.field, depth);
	case TEP_PRINT_SYMBOL:
		return is_safe(arg->symbol.field, depth);
	case TEP_PRINT_TYPE:
		return is_safe(arg->typecast.item, depth);
	case TEP_PRINT_OP:
		return is_safe_operation(&arg->op, depth);
	default:
		return false;
	}
}

/* No conversion takes its width from the payload, or has a huge one. */
static bool has_modest_widths(const char *text)
{
	while ((text = strchr(text, '%'))) {
		size_t digits = 0;
		for (text++; *text && *text != '%' && !isalpha((uint8_t)*text); text++) {
			digits = isdigit((uint8_t)*text) ? digits + 1 : 0;
			if (*text == '*' || digits > WIDEST_DIGITS)
				return false;
		}
		text += *text == '%';
	}
	return true;
}

static bool lie_in_payload(const struct tep_format_field *field)
{
	for (; field; field = field->next)
		if (field->offset < 0 || field->size < 0 || field->size > LARGEST_PAYLOAD - field->offset ||
		    field->elementsize > UINT8_MAX)
			return false;
	return true;
}

static bool can_run(const struct tep_event *event)
{
	// ftrace's own events hold formats and pointers of their own.
	if (event->flags || !event->print_fmt.format || !has_modest_widths(event->print_fmt.format) ||
	    !lie_in_payload(event->format.common_fields) || !lie_in_payload(event->format.fields))
		return false;
	for (const struct tep_print_arg *arg = event->print_fmt.args; arg; arg = arg->next)
		if (!is_safe(arg, 0))
			return false;
	return true;
}

/* For %ps and %pS. */
static char *find_function(void *context, unsigned long long *address, char **module)
{
	const struct usp_print_format *format = context;
	const struct usp_mapping *mapping = usp_space_find(format->kernel, *address);
	uint64_t inner = mapping ? usp_mapping_address(mapping, *address) : 0;
	const struct usp_symbol *symbol = mapping ? usp_module_symbol(mapping->module, inner) : NULL;
	if (!symbol)
		return NULL;
	*address -= inner - symbol->address;
	*module = NULL;
	return (char *)symbol->name;
}

static void write_text(struct usp_wording *wording, const struct usp_stack *stack, struct usp_buffer *out)
{
	struct usp_print_format *format = (struct usp_print_format *)wording;
	format->padded = format->padded ?: calloc(1, ROOM);
	if (!format->padded) {
		out->failed = true;
		return;
	}
	format->kernel = stack->kernel_space;
	struct tep_record record = { .data = memcpy(format->padded, format->raw, format->size), .size = format->size };
	struct trace_seq text;
	trace_seq_init(&text);
	tep_print_event(format->event->tep, &text, &record, "%s", TEP_PRINT_INFO);
	if (text.state == TRACE_SEQ__GOOD)
		usp_buffer_append(out, text.buffer, text.len);
	else
		out->failed = true;
	trace_seq_destroy(&text);
	memset(format->padded, 0, format->size);
}

struct usp_print_format *usp_print_format_create(struct tep_event *event)
{
	USP_AUTO_FREE struct usp_print_format *format = can_run(event) ? malloc(sizeof(*format)) : NULL;
	if (!format || tep_set_function_resolver(event->tep, find_function, format) != 0)
		return NULL;
	*format = (struct usp_print_format){ .wording.write = write_text, .event = event };
	return USP_MOVE(format);
}

void usp_print_format_destroy(struct usp_print_format *format)
{
	tep_reset_function_resolver(format->event->tep);
	tep_free(format->event->tep);
	free(format->padded);
	free(format);
}

struct usp_wording *usp_print_format_bind(struct usp_print_format *format, const void *raw, size_t size)
{
	format->raw = raw;
	format->size = size;
	// The library finds the format again, by the id that the payload starts with.
	struct tep_record record = { .data = (void *)raw, .size = size };
	const struct tep_format_field *id = tep_find_common_field(format->event, "common_type");
	bool fits = id && size < LARGEST_PAYLOAD && (size_t)id->offset + id->size <= size &&
		    tep_data_type(format->event->tep, &record) == format->event->id;
	return fits ? &format->wording : NULL;
}
