#include "symbols/mapping.h"

#include "symbols/jit.h"
#include "symbols/kernel.h"

static bool is_anonymous(const char *path)
{
	static const char *const starts[] = { "//anon", "/dev/zero", "/anon_hugepage", "[heap]",
					      "[stack", "[anon",     "/SYSV" };
	for (size_t i = 0; i < USP_COUNT(starts); i++)
		if (usp_starts_with(path, starts[i]))
			return true;
	return !*path;
}

static bool is_dex(const char *path)
{
	return usp_ends_with(path, ".dex") || usp_ends_with(path, ".vdex") || usp_ends_with(path, ".jar") ||
	       usp_starts_with(path, "dexfile_in_memory");
}

struct usp_path_class usp_classify_path(const char *path, bool kernel)
{
	const char *name = usp_base_name(path);
	if (kernel)
		return (struct usp_path_class){ .kind = usp_starts_with(path, USP_KERNEL_PATH)
								? USP_MODULE_KERNEL
								: USP_MODULE_KERNEL_MODULE };
	if (is_anonymous(path))
		return (struct usp_path_class){ .kind = USP_MODULE_UNKNOWN, .label = "[anonymous]", .anonymous = true };
	if (strstr(name, "_jit_zygote_cache"))
		return (struct usp_path_class){ .kind = USP_MODULE_ELF, .label = "[JIT zygote cache]", .jit = true };
	if (strstr(name, "_jit_app_cache") || usp_starts_with(name, "TemporaryFile-"))
		return (struct usp_path_class){ .kind = USP_MODULE_ELF, .label = "[JIT app cache]", .jit = true };
	if (usp_starts_with(name, "perf-") && usp_ends_with(name, ".map"))
		return (struct usp_path_class){ .kind = USP_MODULE_SYMBOL_MAP, .jit = true };
	if (*path == '[' && !usp_starts_with(path, "[vdso"))
		return (struct usp_path_class){ .kind = USP_MODULE_UNKNOWN };
	return (struct usp_path_class){ .kind = is_dex(path) ? USP_MODULE_DEX : USP_MODULE_ELF,
					.jit = usp_is_jitdump(path) };
}

bool usp_mapping_resolve(struct usp_symbolizer *symbolizer, const struct usp_raw_mapping *raw, struct usp_mapping *out)
{
	struct usp_path_class class = usp_classify_path(raw->path, raw->kernel);
	*out = (struct usp_mapping){ .start = raw->start,
				     .end = raw->end,
				     .offset = raw->offset,
				     .executable = raw->executable,
				     .jit = raw->jit };
	const char *path = raw->path;
	if (class.kind == USP_MODULE_KERNEL) {
		const char *symbol = path + strlen(USP_KERNEL_PATH);
		usp_symbolizer_anchor_kernel(symbolizer, *symbol ? symbol : NULL, *symbol ? raw->offset : raw->start);
		path = USP_KERNEL_PATH;
	}
	// A vdso in the lowest 4 GiB is a 32-bit process's, which only its build id can tell from ours.
	if (!raw->build_id && strcmp(path, "[vdso]") == 0 && raw->start <= UINT32_MAX && sizeof(void *) == 8)
		class.kind = USP_MODULE_UNKNOWN;
	if (class.anonymous && raw->executable)
		out->module = usp_symbolizer_perf_map(symbolizer, raw->pid);
	else
		out->module = usp_symbolizer_module(symbolizer, path, class.kind, raw->build_id);
	return out->module;
}
