/* For the static recorder, which has no libtraceevent or liblzma: a tracepoint's samples are read without their
 * fields, and xz is refused. */
#include "perfdata/compression.h"
#include "perfdata/tracepoint.h"

struct usp_tracepoints *usp_tracepoints_create(void)
{
	return malloc(1);
}

void usp_tracepoints_destroy(struct usp_tracepoints *set)
{
	free(set);
}

enum usp_status usp_tracepoints_add_data(struct usp_tracepoints *set USP_UNUSED, const void *data USP_UNUSED,
					 size_t size USP_UNUSED, struct usp_error *err USP_UNUSED)
{
	return USP_OK;
}

enum usp_status usp_tracepoints_find(struct usp_tracepoints *set USP_UNUSED, uint64_t config USP_UNUSED,
				     struct usp_catalog *catalog USP_UNUSED, struct usp_tracepoint_format **out,
				     struct usp_error *err USP_UNUSED)
{
	*out = NULL;
	return USP_OK;
}

/* No tracepoint is ever found, so the rest are linked but never called. */
const char *usp_tracepoint_name(const struct usp_tracepoint_format *tracepoint USP_UNUSED)
{
	return "";
}

void usp_tracepoint_describe(const struct usp_tracepoint_format *tracepoint USP_UNUSED,
			     struct usp_event_type *type USP_UNUSED)
{
}

void usp_tracepoint_decode(struct usp_tracepoint_format *tracepoint USP_UNUSED, const void *raw USP_UNUSED,
			   size_t size USP_UNUSED, struct usp_event *event USP_UNUSED)
{
}

enum usp_status usp_xz_create(void **decoder USP_UNUSED, struct usp_error *err)
{
	return usp_fail(err, USP_E_UNSUPPORTED, "the static recorder cannot read xz: decompress it first");
}

/* No decoder is ever made, so these two are never called either. */
enum usp_status usp_xz_decode(void *decoder USP_UNUSED, struct usp_flow *flow USP_UNUSED)
{
	return USP_E_UNSUPPORTED;
}

void usp_xz_destroy(void *decoder USP_UNUSED)
{
}
