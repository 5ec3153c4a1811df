/* Finds out what a path holds, and opens its readers. */
#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "ctf/source.h"
#include "perfdata/source.h"
#include "trace/timeline.h"
#include "tracer/variables.h"

static bool is_folder(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_pipe(const char *path)
{
	struct stat status;
	return strcmp(path, "-") == 0 ||
	       (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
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
	if (input->source && is_pipe(input->path))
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

static const char *find_fact(const struct usp_source_facts *facts, const char *key)
{
	for (size_t i = 0; i < facts->extra_count; i++)
		if (strcmp(facts->extra[i].key, key) == 0)
			return facts->extra[i].value;
	return NULL;
}

/* A trace without an id was put there by the user. A recorder that was killed wrote no facts, its id among them. */
static enum usp_status belongs_to(const struct usp_source_facts *recording, const char *folder, bool *belongs,
				  struct usp_error *err)
{
	USP_AUTO_FREE char *id = NULL;
	USP_TRY(usp_ctf_first_setting(folder, USP_RECORDING_ID_KEY, &id, err));
	const char *own = find_fact(recording, USP_RECORDING_ID_KEY);
	*belongs = !id || (own ? strcmp(own, id) == 0 : !recording->extra_count);
	return USP_OK;
}

/* The trace beside the recording that has just been added. */
static enum usp_status add_companion(struct usp_timeline *timeline, const char *path, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer folder = { 0 };
	usp_buffer_printf(&folder, "%s.ctf", path);
	if (!is_folder(usp_buffer_string(&folder))) {
		char target[PATH_MAX];
		folder.count = 0;
		usp_buffer_printf(&folder, "%s.ctf", realpath(path, target) ?: path);
	}
	if (!is_folder(usp_buffer_string(&folder)))
		return folder.failed ? usp_fail_nomem(err) : USP_OK;
	bool belongs;
	USP_TRY(belongs_to(&timeline->inputs.items[timeline->inputs.count - 1].source->facts, folder.items, &belongs,
			   err));
	if (belongs)
		return add_ctf(timeline, folder.items, err);
	usp_notice(&timeline->options.notices, "%s was not recorded with %s, and is left out: name it too to read both",
		   folder.items, path);
	return USP_OK;
}

/* Someone who names one file of a trace is told what to name instead. */
static enum usp_status add_file(struct usp_timeline *timeline, const char *path, struct usp_error *err)
{
	enum usp_status status = add_recording(timeline, path, err);
	if (status == USP_OK)
		return add_companion(timeline, path, err);
	const char *slash = strrchr(path, '/');
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer metadata = { 0 };
	usp_buffer_printf(&metadata, "%.*smetadata", slash ? (int)(slash + 1 - path) : 0, path);
	if (err && status == USP_E_CORRUPT && access(path, R_OK) == 0 &&
	    access(usp_buffer_string(&metadata), F_OK) == 0) {
		struct usp_error cause = *err;
		return usp_fail(err, status, "%s; to read the CTF trace there, name its folder", cause.message);
	}
	return status;
}

enum usp_status usp_timeline_add(struct usp_timeline *timeline, const char *path, struct usp_error *err)
{
	if (strcmp(path, "-") == 0)
		return add_recording(timeline, path, err);
	if (!is_folder(path))
		return add_file(timeline, path, err);
	size_t before = timeline->inputs.count;
	USP_TRY(add_ctf(timeline, path, err));
	if (timeline->inputs.count > before)
		return USP_OK;
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer recording = { 0 };
	usp_buffer_printf(&recording, "%s/data", path);
	if (recording.failed)
		return usp_fail_nomem(err);
	if (access(recording.items, F_OK) == 0)
		return add_recording(timeline, path, err);
	return usp_fail(err, USP_E_NOT_FOUND, "%s: no CTF trace here: no folder below it has a file named metadata",
			path);
}
