/* Finds out what a path holds, and opens its readers. */
#include <sys/stat.h>

#include "base/buffer.h"
#include "ctf/source.h"
#include "perfdata/source.h"
#include "trace/timeline.h"

static bool is_folder(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Takes over the source, if there is one. */
static struct usp_input *add_input(struct usp_timeline *timeline, const char *path, struct usp_source *source)
{
	char *copy = strdup(path);
	if (copy && usp_vec_push(&timeline->inputs, (struct usp_input){ .path = copy, .source = source }))
		return &timeline->inputs.items[timeline->inputs.count - 1];
	free(copy);
	usp_source_destroy(source);
	return NULL;
}

static enum usp_status add_ctf_source(void *timeline, const char *path, struct usp_source *source,
				      struct usp_error *err)
{
	return add_input(timeline, path, source) ? USP_OK : usp_fail_nomem(err);
}

static enum usp_status add_ctf(struct usp_timeline *timeline, const char *path, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_registry) struct usp_registry registry = { .catalog = timeline->catalog };
	struct usp_source_options options = timeline->options;
	options.registry = &registry;
	return usp_ctf_open_all(path, &options, add_ctf_source, timeline, err);
}

enum usp_status usp_timeline_reopen(struct usp_timeline *timeline, struct usp_input *input, bool stacks,
				    struct usp_error *err)
{
	if (input->source && usp_input_is_pipe(input))
		return usp_fail(err, USP_E_UNSUPPORTED,
				"this needs a second pass, which a pipe cannot give: save the recording to a file");
	struct usp_source_options options = timeline->options;
	options.registry = input->registry;
	options.no_stacks |= !stacks;
	input->registry->next = 0;
	struct usp_source *source;
	USP_TRY(usp_perfdata_source_open(input->path, &options, &source, err));
	usp_source_destroy(input->source);
	input->source = source;
	return USP_OK;
}

static enum usp_status add_recording(struct usp_timeline *timeline, const char *path, struct usp_error *err)
{
	struct usp_input *input = add_input(timeline, path, NULL);
	if (!input || !(input->registry = calloc(1, sizeof(*input->registry))))
		return usp_fail_nomem(err);
	input->registry->catalog = timeline->catalog;
	return usp_timeline_reopen(timeline, input, true, err);
}

enum usp_status usp_timeline_add(struct usp_timeline *timeline, const char *path, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer other = { 0 };
	if (strcmp(path, "-") == 0)
		return add_recording(timeline, path, err);
	if (!is_folder(path)) {
		USP_TRY(add_recording(timeline, path, err));
		usp_buffer_printf(&other, "%s.ctf", path);
		return is_folder(usp_buffer_string(&other)) ? add_ctf(timeline, other.items, err) : USP_OK;
	}
	size_t before = timeline->inputs.count;
	USP_TRY(add_ctf(timeline, path, err));
	if (timeline->inputs.count > before)
		return USP_OK;
	usp_buffer_printf(&other, "%s/data", path);
	if (access(usp_buffer_string(&other), F_OK) == 0)
		return add_recording(timeline, path, err);
	return usp_fail(err, USP_E_NOT_FOUND, "%s: no CTF trace here: no folder below it has a file named metadata",
			path);
}
