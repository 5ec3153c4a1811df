#include "symbols/files.h"

#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <zlib.h>

#include "base/cursor.h"
#include "symbols/jit.h"
#include "symbols/state.h"
#include "unwind/arch.h"

#define DEBUG_FOLDER "/usr/lib/debug"

struct search {
	struct usp_module_state *state;
	bool (*attempt)(void *context, const char *path);
	void *context;
};

USP_PRINTF(2) static bool try_place(const struct search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	va_start(args, format);
	size_t length = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	return length < sizeof(path) && search->attempt(search->context, path);
}

/* simpleperf's binary_cache has lines of `0xID=relative/path`, with the id padded by zeros. */
static bool try_build_id_list(const struct search *search, const char *folder)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/build_id_list", folder);
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	if (usp_file_read(path, 64 << 20, &text, NULL) != USP_OK)
		return false;
	char *rest = (char *)usp_buffer_string(&text);
	for (char *line; !text.failed && (line = strsep(&rest, "\r\n"));) {
		struct usp_module_build_id id;
		line += strspn(line, " \t\xef\xbb\xbf");
		if (usp_module_build_id_parse(strsep(&line, "="), &id) && line &&
		    usp_module_build_id_equal(&id, &search->state->module.build_id) &&
		    try_place(search, "%s/%s", folder, line))
			return true;
	}
	return false;
}

static bool try_by_build_id(const struct search *search, const char *folder, const char *const *endings)
{
	struct usp_module_build_id id = search->state->module.build_id;
	char text[USP_BUILD_ID_TEXT_SIZE];
	// A recording may have padded a 16-byte id with zeros.
	for (; id.size >= 8; id.size -= 4) {
		usp_module_build_id_text(&id, text);
		for (const char *const *ending = endings; *ending; ending++)
			if (try_place(search, "%s/.build-id/%.2s/%s%s", folder, text, text + 2, *ending))
				return true;
		if (memcmp(id.bytes + id.size - 4, "\0\0\0", 4) != 0)
			break;
	}
	return false;
}

static bool try_perf_cache(const struct search *search, const char *const *endings)
{
	char folder[PATH_MAX];
	snprintf(folder, sizeof(folder), "%s/.debug", secure_getenv("HOME") ?: "");
	return try_by_build_id(search, secure_getenv("PERF_BUILDID_DIR") ?: folder, endings);
}

static bool is_system_path(const char *path)
{
	return usp_starts_with(path, "/usr/") || usp_starts_with(path, "/lib") || usp_starts_with(path, "/bin/") ||
	       usp_starts_with(path, "/sbin/");
}

bool usp_module_search(struct usp_module_state *state, bool (*attempt)(void *context, const char *path), void *context)
{
	const struct usp_symbolizer *symbolizer = state->symbolizer;
	const struct usp_module *module = &state->module;
	struct search search = { state, attempt, context };
	const char *path = module->kind == USP_MODULE_KERNEL ? "/vmlinux" : module->path;
	const char *in_archive = strstr(path, "!/");
	for (size_t i = 0; i < symbolizer->options.symfs_count; i++) {
		const char *folder = symbolizer->options.symfs[i];
		if (try_place(&search, "%s/%s", folder, path + (*path == '/')) ||
		    (module->build_id.size && try_build_id_list(&search, folder)) ||
		    try_by_build_id(&search, folder, (const char *[]){ "", "/elf", NULL }))
			return true;
		// By its name alone, a file could be any build: that takes a build id, or a file that has none to
		// check.
		if ((module->build_id.size || module->kind != USP_MODULE_ELF || in_archive) && strchr(path + 1, '/') &&
		    try_place(&search, "%s/%s", folder, usp_base_name(path)))
			return true;
	}
	if (state->source && attempt(context, state->source))
		return true;
	// With no build id, a file here is trusted only if nothing says that the recording saw another.
	bool trusted = module->build_id.size ||
		       (!state->has_stored && !(symbolizer->foreign && is_system_path(path))) || usp_is_jitdump(path);
	if (module->kind != USP_MODULE_KERNEL && *path != '[' && trusted && attempt(context, path))
		return true;
	return try_perf_cache(&search, (const char *[]){ *path == '[' ? "/vdso" : "/elf", NULL });
}

static bool suits_arch(const struct usp_module_state *state, const struct usp_elf *elf)
{
	const struct usp_arch *expected = state->symbolizer->arch;
	unsigned machine = usp_elf_machine(elf), wanted = expected ? expected->elf_machine : machine;
	bool x86 = machine == EM_386 || machine == EM_X86_64, arm = machine == EM_ARM || machine == EM_AARCH64;
	return machine == wanted || (x86 && (wanted == EM_386 || wanted == EM_X86_64)) ||
	       (arm && (wanted == EM_ARM || wanted == EM_AARCH64));
}

static bool has_id(const struct usp_elf *elf, const struct usp_module_build_id *id)
{
	struct usp_module_build_id own = usp_module_id_of(&elf->build_id);
	return !id->size || usp_module_build_id_equal(id, &own);
}

static void note_place(struct usp_module_state *state, const char *path)
{
	const char *copy = usp_arena_strdup(&state->file_arena, path);
	if (copy && !usp_vec_push(&state->places, copy))
		state->failure = "out of memory";
}

static void set_file(struct usp_module_state *state, struct usp_found_file *file, struct usp_elf *elf, const char *path)
{
	*file = (struct usp_found_file){ true, elf, usp_arena_strdup(&state->file_arena, path) ?: state->module.path };
	state->failure = NULL;
}

/* Takes over the file, and keeps it if it is the right one. */
static bool consider(struct usp_module_state *state, struct usp_elf *candidate, const char *path)
{
	USP_AUTO(usp_elf) struct usp_elf *elf = candidate;
	if (!has_id(elf, &state->module.build_id))
		state->failure = usp_arena_printf(&state->file_arena, "%s has another build id, and is not used", path);
	else if (!suits_arch(state, elf))
		state->failure = usp_arena_printf(&state->file_arena, "%s is for another architecture", path);
	else
		set_file(state, &state->binary, USP_MOVE(elf), path);
	return state->binary.elf;
}

static bool attempt_binary(void *context, const char *path)
{
	struct usp_module_state *state = context;
	struct usp_elf *elf;
	struct usp_error err;
	note_place(state, path);
	enum usp_status status = usp_elf_open(path, NULL, &elf, &err);
	if (status != USP_OK && status != USP_E_NOT_FOUND && !state->failure)
		state->failure = usp_arena_strdup(&state->file_arena, err.message);
	return status == USP_OK && consider(state, elf, path);
}

/* A vdso's section headers are its last bytes. */
static bool attempt_own_vdso(struct usp_module_state *state)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct usp_elf *elf;
	return header && (state->module.build_id.size || state->symbolizer->live) &&
	       usp_elf_open_memory(header, header->e_shoff + header->e_shnum * header->e_shentsize, NULL, &elf, NULL) ==
		       USP_OK &&
	       consider(state, elf, state->module.path);
}

static bool attempt_vmlinux(struct usp_module_state *state)
{
	const char *given = state->symbolizer->options.vmlinux;
	struct search search = { state, attempt_binary, state };
	struct utsname host;
	return (given && attempt_binary(state, given)) ||
	       (state->module.build_id.size && uname(&host) == 0 &&
		try_place(&search, DEBUG_FOLDER "/boot/vmlinux-%s", host.release));
}

static void seek_binary(struct usp_module_state *state)
{
	const struct usp_module *module = &state->module;
	state->binary.sought = true;
	if ((module->kind == USP_MODULE_KERNEL && attempt_vmlinux(state)) ||
	    (!strcmp(module->path, "[vdso]") && attempt_own_vdso(state)))
		return;
	bool is_elf = module->kind <= USP_MODULE_ELF && !module->jit;
	if (!is_elf || usp_module_search(state, attempt_binary, state))
		return;
	if (state->failure && strstr(state->failure, "another build id") && !state->has_stored)
		usp_notice(&state->symbolizer->options.notices, "%s", state->failure);
}

struct usp_elf *usp_module_binary(struct usp_module_state *state)
{
	pthread_mutex_lock(&state->symbolizer->file_lock);
	if (!state->binary.sought)
		seek_binary(state);
	pthread_mutex_unlock(&state->symbolizer->file_lock);
	return state->binary.elf;
}

struct debug_search {
	struct usp_module_state *state;
	struct usp_module_build_id id;
	uint32_t checksum; // From .gnu_debuglink, for a binary with no build id.
};

static bool attempt_debug_file(void *context, const char *path)
{
	const struct debug_search *search = context;
	struct usp_module_state *state = search->state;
	USP_AUTO(usp_elf) struct usp_elf *elf = NULL;
	if (usp_elf_open(path, NULL, &elf, NULL) != USP_OK ||
	    (state->binary.elf && elf->size == state->binary.elf->size))
		return false;
	if (search->id.size ? !has_id(elf, &search->id) : crc32_z(0, elf->data, elf->size) != search->checksum)
		return false;
	set_file(state, &state->debug, USP_MOVE(elf), path);
	return true;
}

static bool try_debuglink(const struct search *search, struct usp_elf *binary)
{
	struct usp_module_state *state = search->state;
	const char *link;
	size_t size;
	if (usp_elf_section(binary, ".gnu_debuglink", (const void **)&link, &size, NULL) != USP_OK || size < 8 ||
	    strnlen(link, size) > size - 5)
		return false;
	((struct debug_search *)search->context)->checksum =
		usp_load_u32(link + size - 4, usp_elf_is_big_endian(binary));
	const char *paths[] = { state->binary.path, state->module.path };
	for (size_t i = 0; i < USP_COUNT(paths); i++) {
		int length = usp_base_name(paths[i]) - paths[i];
		if (try_place(search, "%.*s%s", length, paths[i], link) ||
		    try_place(search, "%.*s.debug/%s", length, paths[i], link) ||
		    try_place(search, DEBUG_FOLDER "/%.*s%s", length, paths[i], link))
			return true;
	}
	for (size_t i = 0; i < state->symbolizer->options.symfs_count; i++)
		if (try_place(search, "%s/%s", state->symbolizer->options.symfs[i], link))
			return true;
	return false;
}

static void seek_debug_file(struct usp_module_state *state)
{
	static const char *const endings[] = { ".debug", "/debug", NULL };
	const struct usp_symbolizer_options *options = &state->symbolizer->options;
	struct usp_elf *binary = usp_module_binary(state);
	state->debug.sought = true;
	// The search goes by the module's build id, which a recording may not have given.
	struct usp_module_state known = { .module.build_id = binary ? usp_module_id_of(&binary->build_id)
								    : state->module.build_id };
	struct debug_search wanted = { state, known.module.build_id, 0 };
	struct search by_id = { &known, attempt_debug_file, &wanted };
	for (size_t i = 0; i < options->symfs_count; i++) {
		char folder[PATH_MAX];
		snprintf(folder, sizeof(folder), "%s" DEBUG_FOLDER, options->symfs[i]);
		if (try_by_build_id(&by_id, options->symfs[i], endings) || try_by_build_id(&by_id, folder, endings))
			return;
	}
	if (!try_by_build_id(&by_id, DEBUG_FOLDER, endings) && !try_perf_cache(&by_id, endings) && binary)
		try_debuglink(&(struct search){ state, attempt_debug_file, &wanted }, binary);
}

struct usp_elf *usp_module_debug_file(struct usp_module_state *state)
{
	pthread_mutex_lock(&state->symbolizer->file_lock);
	if (!state->debug.sought)
		seek_debug_file(state);
	pthread_mutex_unlock(&state->symbolizer->file_lock);
	return state->debug.elf;
}

void usp_module_adopt(struct usp_module_state *state, struct usp_elf *elf, const char *path)
{
	pthread_mutex_lock(&state->symbolizer->file_lock);
	if (state->binary.elf)
		usp_elf_close(elf);
	else
		consider(state, elf, path);
	pthread_mutex_unlock(&state->symbolizer->file_lock);
}

enum usp_status usp_module_use_memory(struct usp_module *module, const void *data, size_t size, bool copy,
				      struct usp_error *err)
{
	struct usp_elf *elf;
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer bytes = { 0 };
	usp_buffer_append(&bytes, data, copy ? size : 0);
	if (bytes.failed)
		return usp_fail_nomem(err);
	USP_TRY(copy ? usp_elf_open_buffer(&bytes, module->path, NULL, &elf, err)
		     : usp_elf_open_memory(data, size, NULL, &elf, err));
	usp_module_adopt(usp_module_state(module), elf, module->path);
	return USP_OK;
}

enum usp_status usp_module_use_path(struct usp_module *module, const char *path, struct usp_error *err)
{
	struct usp_build_id expected = usp_module_expected_id(&module->build_id);
	struct usp_elf *elf;
	USP_TRY(usp_elf_open(path, &expected, &elf, err));
	usp_module_adopt(usp_module_state(module), elf, path);
	return USP_OK;
}

static enum usp_status describe(const struct usp_found_file *file, const struct usp_module_state *state,
				const char *what, struct usp_module_file *out, struct usp_error *err)
{
	if (!file->elf)
		return usp_fail(err, USP_E_NOT_FOUND, "%s: %s", state->module.path, what);
	*out = (struct usp_module_file){ .path = file->path,
					 .data = file->elf->data,
					 .size = file->elf->size,
					 .build_id = usp_module_id_of(&file->elf->build_id) };
	usp_elf_min_executable(file->elf, &out->min_vaddr, &out->min_offset);
	return USP_OK;
}

enum usp_status usp_module_open(struct usp_module *module, struct usp_module_file *out, struct usp_error *err)
{
	struct usp_module_state *state = usp_module_state(module);
	usp_module_binary(state);
	return describe(&state->binary, state, state->failure ?: "not found", out, err);
}

enum usp_status usp_module_open_debug(struct usp_module *module, struct usp_module_file *out, struct usp_error *err)
{
	struct usp_module_state *state = usp_module_state(module);
	usp_module_debug_file(state);
	return describe(&state->debug, state, "no debug file was found", out, err);
}
