#include "perfdata/attrs.h"

static void reverse(uint8_t *bytes, size_t count)
{
	for (size_t i = 0; i < count / 2; i++) {
		uint8_t byte = bytes[i];
		bytes[i] = bytes[count - 1 - i];
		bytes[count - 1 - i] = byte;
	}
}

static uint8_t mirror(uint8_t byte)
{
	uint8_t mirrored = 0;
	for (int bit = 0; bit < 8; bit++)
		mirrored |= (byte >> bit & 1) << (7 - bit);
	return mirrored;
}

void usp_perf_attr_parse(struct usp_cursor *cur, size_t size, struct perf_event_attr *out)
{
	// The width of each member in turn. 0 stands for the word of bit fields.
	static const uint8_t widths[] = { 4, 4, 8, 8, 8, 8, 0, 4, 4, 8, 8, 8, 8, 4, 4, 8, 4, 2, 2, 4, 4, 8 };
	memset(out, 0, sizeof(*out));
	const uint8_t *bytes = usp_cursor_bytes(cur, size);
	if (!bytes)
		return;
	memcpy(out, bytes, USP_MIN(size, sizeof(*out)));
	if (cur->big_endian == USP_HOST_BIG_ENDIAN)
		return;
	uint8_t *member = (uint8_t *)out;
	for (size_t i = 0; i < USP_COUNT(widths); i++) {
		reverse(member, widths[i]);
		member += widths[i];
		for (int byte = 0; !widths[i] && byte < 8; byte++, member++)
			*member = mirror(*member);
	}
	// A compiler keeps the bits of one field in their order, so the one field of two bits is now back to front.
	out->precise_ip = (out->precise_ip & 1) << 1 | out->precise_ip >> 1;
}

bool usp_perf_attrs_add_ids(struct usp_perf_attrs *attrs, struct usp_perf_attr *attr, struct usp_cursor *ids)
{
	while (usp_cursor_left(ids) >= 8)
		if (!usp_map_set_pointer(&attrs->by_id, usp_cursor_u64(ids), attr))
			return false;
	return true;
}

enum usp_status usp_perf_attrs_add(struct usp_perf_attrs *attrs, const struct perf_event_attr *attr,
				   struct usp_cursor *ids, struct usp_error *err)
{
	enum {
		MOST_EVENTS = 1 << 14
	};
	if (attrs->list.count == MOST_EVENTS)
		return usp_fail(err, USP_E_LIMIT, "it describes more than the limit of %d events", MOST_EVENTS);
	struct usp_perf_attr *added = usp_arena_alloc(&attrs->arena, 1, sizeof(*added));
	if (!added)
		return usp_fail_nomem(err);
	*added = (struct usp_perf_attr){ .attr = *attr, .index = attrs->list.count };
	return usp_vec_push(&attrs->list, added) && usp_perf_attrs_add_ids(attrs, added, ids) ? USP_OK
											      : usp_fail_nomem(err);
}

void usp_perf_attrs_deinit(struct usp_perf_attrs *attrs)
{
	usp_vec_deinit(&attrs->list);
	usp_map_deinit(&attrs->by_id);
	usp_arena_deinit(&attrs->arena);
}
