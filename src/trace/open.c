/* Finds out what a path holds, and opens its readers.
 * An input is a file or a folder, not a path: however many paths lead to it, it is opened once. */
#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "ctf/source.h"
#include "perfdata/source.h"
#include "trace/timeline.h"
#include "tracer/variables.h"

struct opener {
	struct usp_timeline *timeline;
	struct usp_word_list paths;
	struct usp_map recordings; // Identity to the index of the input, plus 1.
	struct usp_ctf_opened traces;
};

static void opener_deinit(struct opener *opener)
{
	usp_map_deinit(&opener->recordings);
	usp_map_deinit(&opener->traces.folders);
}

static uint64_t identity_of_file(const struct stat *file)
{
	return usp_hash_u64(file->st_dev + 1) + file->st_ino;
}

/* The same for every path of one file. 0 if there is no such file. */
static uint64_t identity_of(const char *path)
{
	struct stat status;
	int result = strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status);
	return result == 0 ? identity_of_file(&status) : 0;
}

bool usp_input_has_file(const struct usp_input *input, const struct stat *file)
{
	DIR *folder = opendir(input->path);
	if (!folder)
		return identity_of(input->path) == identity_of_file(file);
	bool found = false;
	for (const struct dirent *entry; !found && (entry = readdir(folder));) {
		struct stat status;
		found = fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
			identity_of_file(&status) == identity_of_file(file);
	}
	closedir(folder);
	return found;
}

static bool is_folder(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool usp_path_is_pipe(const char *path)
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

static enum usp_status add_ctf(struct opener *opener, const char *path, struct usp_error *err)
{
	struct usp_timeline *timeline = opener->timeline;
	USP_AUTO_DEINIT(usp_registry) struct usp_registry registry = { .catalog = timeline->catalog };
	struct usp_source_options options = timeline->options;
	options.registry = &registry;
	return usp_ctf_open_all(path, &options, &opener->traces, add_ctf_source, timeline, err);
}

enum usp_status usp_timeline_reopen(struct usp_timeline *timeline, struct usp_input *input, bool stacks,
				    struct usp_error *err)
{
	if (input->source && usp_path_is_pipe(input->path))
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

static void mention_repeat(const struct opener *opener, const char *path)
{
	usp_notice(&opener->timeline->options.notices, "%s holds events that another input has too: they count once",
		   path);
}

/* `file` is the path itself or, of a recording that is a folder, its main file. Gives the index of its input. */
static enum usp_status add_recording(struct opener *opener, const char *path, const char *file, size_t *index,
				     struct usp_error *err)
{
	struct usp_timeline *timeline = opener->timeline;
	uint64_t identity = identity_of(file), known = usp_map_get(&opener->recordings, identity);
	*index = known ? known - 1 : timeline->inputs.count;
	if (known) {
		mention_repeat(opener, path);
		return USP_OK;
	}
	struct usp_input *input = add_input(timeline, path, NULL);
	if (!input || !(input->registry = calloc(1, sizeof(*input->registry))))
		return usp_fail_nomem(err);
	if (identity && !usp_map_set(&opener->recordings, identity, timeline->inputs.count))
		return usp_fail_nomem(err);
	input->registry->catalog = timeline->catalog;
	return usp_timeline_reopen(timeline, input, true, err);
}

static bool is_named(const struct opener *opener, const char *path)
{
	uint64_t identity = identity_of(path);
	for (size_t i = 0; i < opener->paths.count; i++)
		if (identity_of(opener->paths.items[i]) == identity)
			return true;
	return false;
}

/* A trace without an id was put there by the user. A recorder that was killed wrote no facts, its id among them. */
static enum usp_status belongs_to(const struct usp_source_facts *recording, const char *folder, bool *belongs,
				  struct usp_error *err)
{
	USP_AUTO_FREE char *id = NULL;
	USP_TRY(usp_ctf_first_setting(folder, USP_RECORDING_ID_KEY, &id, err));
	const char *own = usp_source_fact(recording, USP_RECORDING_ID_KEY);
	*belongs = !id || (own ? strcmp(own, id) == 0 : !recording->extra_count);
	return USP_OK;
}

/* The trace beside the recording that is the input `index`. */
static enum usp_status add_companion(struct opener *opener, const char *path, size_t index, struct usp_error *err)
{
	const struct usp_timeline *timeline = opener->timeline;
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
	USP_TRY(belongs_to(&timeline->inputs.items[index].source->facts, folder.items, &belongs, err));
	if (belongs)
		return add_ctf(opener, folder.items, err);
	if (!is_named(opener, folder.items))
		usp_notice(&timeline->options.notices,
			   "%s was not recorded with %s, and is left out: name it too to read both", folder.items,
			   path);
	return USP_OK;
}

/* Someone who names one file of a trace is told what to name instead. */
static enum usp_status add_file(struct opener *opener, const char *path, struct usp_error *err)
{
	size_t index;
	enum usp_status status = add_recording(opener, path, path, &index, err);
	if (status == USP_OK)
		return add_companion(opener, path, index, err);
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

static enum usp_status add_path(struct opener *opener, const char *path, struct usp_error *err)
{
	size_t index;
	if (strcmp(path, "-") == 0)
		return add_recording(opener, path, path, &index, err);
	if (!is_folder(path))
		return add_file(opener, path, err);
	size_t inputs = opener->timeline->inputs.count, repeats = opener->traces.repeats;
	USP_TRY(add_ctf(opener, path, err));
	if (opener->traces.repeats > repeats)
		mention_repeat(opener, path);
	if (opener->timeline->inputs.count > inputs || opener->traces.repeats > repeats)
		return USP_OK;
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer recording = { 0 };
	usp_buffer_printf(&recording, "%s/data", path);
	if (recording.failed)
		return usp_fail_nomem(err);
	if (access(recording.items, F_OK) == 0)
		return add_recording(opener, path, recording.items, &index, err);
	return usp_fail(err, USP_E_NOT_FOUND, "%s: no CTF trace here: no folder below it has a file named metadata",
			path);
}

enum usp_status usp_timeline_add(struct usp_timeline *timeline, struct usp_word_list paths, struct usp_error *err)
{
	USP_AUTO_DEINIT(opener) struct opener opener = { .timeline = timeline, .paths = paths };
	for (size_t i = 0; i < paths.count; i++)
		USP_TRY(add_path(&opener, paths.items[i], err));
	return USP_OK;
}
