#include "symbols/frame_pointers.h"

#include "base/buffer.h"
#include "base/file.h"

enum {
	LONGEST_COMMAND = 8 << 20
};

static bool is_v8(const struct usp_module *module)
{
	return strcmp(module->name, "node") == 0 || strcmp(module->name, "nodejs") == 0 ||
	       usp_starts_with(module->name, "libnode.so") || usp_starts_with(module->name, "libv8.so");
}

static bool mentions(int32_t pid, const char *file, const char *option)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer words = { 0 };
	return usp_file_read(path, LONGEST_COMMAND, &words, NULL) == USP_OK && words.count &&
	       memmem(words.items, words.count, option, strlen(option));
}

/* The environment may give the JVM options too. */
static bool has_option(int32_t pid, const char *option)
{
	return mentions(pid, "cmdline", option) || mentions(pid, "environ", option);
}

static bool is_jvm_with_frame_pointers(const struct usp_module *module, int32_t pid)
{
	return strcmp(module->name, "libjvm.so") == 0 && has_option(pid, "-XX:+PreserveFramePointer") &&
	       !has_option(pid, "-XX:-PreserveFramePointer");
}

bool usp_runtime_keeps_frame_pointers(int32_t pid, const struct usp_mapping *mapping)
{
	if (!mapping->module || !mapping->executable || mapping->start >= mapping->end)
		return false;
	return is_v8(mapping->module) || is_jvm_with_frame_pointers(mapping->module, pid);
}

/* V8's builtins are made like its other code, and lie in its own file. */
static bool keeps_frame_pointer(const void *space, uint64_t address)
{
	const struct usp_mapping *mapping =
		usp_space_keeps_frame_pointers(space) ? usp_space_find(space, address) : NULL;
	return mapping && mapping->module && (mapping->module->jit || is_v8(mapping->module));
}

struct usp_frame_knowledge usp_space_frame_knowledge(const struct usp_space *space)
{
	return (struct usp_frame_knowledge){ .keeps_frame_pointer = keeps_frame_pointer, .context = space };
}
