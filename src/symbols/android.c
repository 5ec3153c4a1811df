#include "symbols/android.h"

#include "symbols/state.h"

static bool is_java(const struct usp_module *module)
{
	return module && (module->kind == USP_MODULE_DEX || usp_starts_with(module->name, "[JIT "));
}

bool usp_module_is_managed(const struct usp_module *module)
{
	return is_java(module) || usp_ends_with(module->path, ".oat") || usp_ends_with(module->path, ".odex");
}

static bool is_trampoline(const struct usp_art_frame *frame)
{
	return frame->function && usp_ends_with(frame->function, "art_jni_trampoline");
}

static bool is_runtime(const struct usp_art_frame *frame)
{
	return is_trampoline(frame) || (frame->module && (!strcmp(frame->module->name, "libart.so") ||
							  !strcmp(frame->module->name, "libartd.so")));
}

void usp_art_hide_frames(const struct usp_symbolizer *symbolizer, struct usp_art_frame *frames, size_t count)
{
	for (size_t start = 0, end; start < count && !symbolizer->options.show_art_frames; start = end + 1) {
		for (end = start; end < count && is_runtime(&frames[end]);)
			end++;
		bool beside_java = (start > 0 && is_java(frames[start - 1].module)) ||
				   (end < count && is_java(frames[end].module));
		for (size_t i = start; i < end; i++)
			frames[i].hidden = beside_java || is_trampoline(&frames[i]);
	}
}
