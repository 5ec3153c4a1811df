/* Owns the modules. */
#include <ctype.h>

#include "symbols/mapping.h"
#include "symbols/state.h"
#include "unwind/offline.h"

static bool copy_texts(struct usp_arena *arena, const char *const **list, size_t count)
{
	const char **copies = usp_arena_alloc(arena, count, sizeof(*copies));
	for (size_t i = 0; copies && i < count; i++)
		if (!(copies[i] = usp_arena_strdup(arena, (*list)[i])))
			return false;
	*list = copies;
	return copies;
}

static bool copy_text(struct usp_arena *arena, const char **text)
{
	return !*text || (*text = usp_arena_strdup(arena, *text));
}

static enum usp_status check_paths(const struct usp_symbolizer_options *options, struct usp_error *err)
{
	for (size_t i = 0; i < options->symfs_count; i++)
		if (access(options->symfs[i], X_OK) != 0)
			return usp_fail_errno(err, "--symfs %s", options->symfs[i]);
	const char *files[] = { options->vmlinux, options->kallsyms };
	for (size_t i = 0; i < USP_COUNT(files); i++)
		if (files[i] && access(files[i], R_OK) != 0)
			return usp_fail_errno(err, "%s", files[i]);
	return USP_OK;
}

enum usp_status usp_symbolizer_create(const struct usp_symbolizer_options *options, struct usp_symbolizer **out,
				      struct usp_error *err)
{
	USP_AUTO(usp_symbolizer) struct usp_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	if (!symbolizer)
		return usp_fail_nomem(err);
	symbolizer->file_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	struct usp_symbolizer_options *ours = &symbolizer->options;
	if (options)
		*ours = *options;
	struct usp_arena *arena = &symbolizer->arena;
	if (!copy_texts(arena, &ours->symfs, ours->symfs_count) ||
	    !copy_texts(arena, &ours->proguard, ours->proguard_count) || !copy_text(arena, &ours->vmlinux) ||
	    !copy_text(arena, &ours->kallsyms))
		return usp_fail_nomem(err);
	USP_TRY(check_paths(ours, err));
	*out = USP_MOVE(symbolizer);
	return USP_OK;
}

static void module_deinit(struct usp_module_state *state)
{
	usp_unwind_table_destroy(state->unwind_table);
	usp_elf_close(state->binary.elf);
	usp_elf_close(state->debug.elf);
	usp_vec_deinit(&state->places);
	usp_arena_deinit(&state->file_arena);
	usp_vec_deinit(&state->stored);
	usp_vec_deinit(&state->own);
	USP_FOR_EACH(text, &state->texts)
		free(*text);
	usp_vec_deinit(&state->texts);
	usp_vec_deinit(&state->dex_offsets);
	usp_close_slot(&state->fd);
}

void usp_symbolizer_destroy(struct usp_symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	USP_FOR_EACH(state, &symbolizer->modules)
		module_deinit(*state);
	usp_vec_deinit(&symbolizer->modules);
	usp_interner_deinit(&symbolizer->module_keys);
	usp_interner_deinit(&symbolizer->strings);
	usp_buffer_deinit(&symbolizer->kernel.recorded_kallsyms);
	usp_arena_deinit(&symbolizer->arena);
	free(symbolizer);
}

struct usp_module *usp_symbolizer_module(struct usp_symbolizer *symbolizer, const char *path, enum usp_module_kind kind,
					 const struct usp_module_build_id *build_id)
{
	struct usp_module_build_id id = { 0 };
	if (build_id) {
		id.size = build_id->size;
		memcpy(id.bytes, build_id->bytes, id.size);
	}
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer key = { 0 };
	usp_buffer_append(&key, id.bytes, USP_RECORDED_ID_SIZE);
	usp_buffer_text(&key, path);
	uint32_t index = key.failed ? USP_NO_ID : usp_interner_find(&symbolizer->module_keys, key.items, key.count);
	if (index != USP_NO_ID)
		return &symbolizer->modules.items[index]->module;
	struct usp_module_state *state = usp_arena_alloc(&symbolizer->arena, 1, sizeof(*state));
	if (key.failed || !state || !usp_vec_reserve(&symbolizer->modules, 1) ||
	    (index = usp_intern(&symbolizer->module_keys, key.items, key.count)) == USP_NO_ID)
		return NULL;
	path = (const char *)symbolizer->module_keys.keys.items[index].data + USP_RECORDED_ID_SIZE;
	struct usp_path_class class = usp_classify_path(path, kind <= USP_MODULE_KERNEL_MODULE);
	state->module = (struct usp_module){ path, class.label ?: usp_base_name(path), kind, id, index, class.jit };
	state->symbolizer = symbolizer;
	state->fd = -1;
	symbolizer->modules.items[symbolizer->modules.count++] = state;
	if (kind == USP_MODULE_KERNEL)
		symbolizer->kernel.module = state;
	return &state->module;
}

struct usp_module *usp_symbolizer_module_at(struct usp_symbolizer *symbolizer, size_t index)
{
	return index < symbolizer->modules.count ? &symbolizer->modules.items[index]->module : NULL;
}

void usp_symbolizer_expect_arch(struct usp_symbolizer *symbolizer, const char *name)
{
	symbolizer->arch = usp_arch_by_name(name);
}

void usp_symbolizer_set_foreign(struct usp_symbolizer *symbolizer)
{
	symbolizer->foreign = true;
}

struct usp_build_id usp_module_expected_id(const struct usp_module_build_id *id)
{
	struct usp_build_id same = { .size = id->size };
	memcpy(same.bytes, id->bytes, id->size);
	return same;
}

struct usp_module_build_id usp_module_id_of(const struct usp_build_id *id)
{
	struct usp_module_build_id same = { .size = id->size };
	memcpy(same.bytes, id->bytes, id->size);
	return same;
}

bool usp_module_build_id_equal(const struct usp_module_build_id *a, const struct usp_module_build_id *b)
{
	struct usp_build_id x = usp_module_expected_id(a), y = usp_module_expected_id(b);
	x.size = USP_MIN(x.size, USP_RECORDED_ID_SIZE);
	y.size = USP_MIN(y.size, USP_RECORDED_ID_SIZE);
	return usp_build_id_equal(&x, &y);
}

const char *usp_module_build_id_text(const struct usp_module_build_id *id, char text[USP_BUILD_ID_TEXT_SIZE])
{
	text[0] = '\0';
	for (size_t i = 0; i < id->size; i++)
		snprintf(text + 2 * i, 3, "%02x", id->bytes[i]);
	return text;
}

bool usp_module_build_id_parse(const char *text, struct usp_module_build_id *id)
{
	struct usp_module_build_id parsed = { 0 };
	for (text += usp_starts_with(text, "0x") ? 2 : 0; *text; text += 2) {
		if (!isxdigit((uint8_t)text[0]) || !isxdigit((uint8_t)text[1]) || parsed.size == sizeof(parsed.bytes))
			return false;
		parsed.bytes[parsed.size++] = strtoul((char[]){ text[0], text[1], 0 }, NULL, 16);
	}
	if (parsed.size)
		*id = parsed;
	return parsed.size;
}
