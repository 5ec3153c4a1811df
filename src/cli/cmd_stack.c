/* unspool stack: where every thread of a live process is. */
#include <inttypes.h>

#include "base/text.h"
#include "cli/message.h"
#include "export/json.h"
#include "perfdata/stack.h"
#include "record/process_stacks.h"

enum {
	FORMAT_TEXT,
	FORMAT_JSON
};

static struct {
	int mode, format;
	bool inlines, lines, no_demangle;
	uint64_t max_frames;
	cli_list symfs;
} flags = { .max_frames = USP_DEFAULT_MAX_FRAMES };

static const struct cli_option options[] = {
	{ "unwind", 0, "mix|qut|dwarf|fp", "how to unwind (mix)", .choice = &flags.mode },
	{ "format", 0, "text|json", "the form of the output (text)", .choice = &flags.format },
	{ "max-frames", 0, "N", "cut each stack after N frames (4096)", .number = &flags.max_frames, .least = 1,
	  .most = 1000000 },
	{ "inline", 0, NULL, "show inlined calls, from debug information", .on = &flags.inlines },
	{ "no-inline", 0, NULL, NULL, .off = &flags.inlines },
	{ "lines", 0, NULL, "show files and lines, from debug information", .on = &flags.lines },
	{ "symfs", 0, "DIR", "look for debug files here too; may repeat", .list = &flags.symfs },
	{ "no-demangle", 0, NULL, "show names as the binaries spell them", .on = &flags.no_demangle },
	{ 0 },
};

struct named_frame {
	const struct usp_module *module; // May be NULL.
	struct usp_name names[USP_MAX_NAMES];
	size_t count;
	bool guessed;
};

static void name_frame(const struct usp_space *space, const struct usp_thread_frame *frame, struct named_frame *out)
{
	uint64_t address = frame->found.pc - frame->found.after_call;
	const struct usp_mapping *mapping = usp_space_find(space, address);
	out->module = mapping ? mapping->module : NULL;
	out->guessed = frame->guessed;
	out->names[0] = (struct usp_name){ 0 };
	out->count = 1;
	if (out->module)
		out->count = usp_module_names(mapping->module, usp_mapping_address(mapping, address), flags.lines,
					      out->names);
}

static void append_frame(struct usp_buffer *text, size_t index, uint64_t pc, const struct named_frame *frame)
{
	for (const struct usp_name *name = frame->names; name < frame->names + frame->count; name++) {
		usp_buffer_printf(text, "  #%-3zu 0x%012" PRIx64 "  ", index, pc);
		usp_text_printable(text, name->function ? name->function : "??");
		if (frame->module) {
			usp_buffer_text(text, " (");
			usp_text_printable(text, frame->module->name);
			usp_buffer_char(text, ')');
		}
		if (name->file) {
			usp_buffer_text(text, " at ");
			usp_text_printable(text, name->file);
			usp_buffer_printf(text, ":%" PRIu32, name->line);
		}
		usp_buffer_printf(text, "%s%s\n", name->inlined ? " [inlined]" : "",
				  frame->guessed ? " [guessed]" : "");
	}
}

static enum usp_status print_text(const struct usp_process_stacks *stacks, struct usp_error *err)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer text = { 0 };
	USP_FOR_EACH(thread, &stacks->threads) {
		usp_buffer_printf(&text, "%sThread %d (", thread == stacks->threads.items ? "" : "\n", thread->tid);
		usp_text_printable(&text, thread->comm);
		usp_buffer_text(&text, "):\n");
		for (size_t i = 0; i < thread->count; i++) {
			struct named_frame frame;
			name_frame(stacks->space, &thread->frames[i], &frame);
			append_frame(&text, i, thread->frames[i].found.pc, &frame);
		}
		if (thread->failure)
			usp_buffer_printf(&text, "  [%s]\n", thread->failure);
		else if (thread->end != USP_END_ROOT)
			usp_buffer_printf(&text, "  [truncated: %s]\n", usp_unwind_end_text(thread->end));
		USP_TRY(usp_buffer_flush_if_full(&text, stdout, err));
	}
	return usp_buffer_flush(&text, stdout, err);
}

static void push_frame(json_object *stack, uint64_t pc, const struct named_frame *frame)
{
	for (const struct usp_name *name = frame->names; name < frame->names + frame->count; name++) {
		json_object *item = json_object_new_object();
		usp_json_set(item, "address", usp_json_hex(pc));
		if (name->function)
			usp_json_set(item, "symbol", usp_json_text(name->function));
		if (frame->module)
			usp_json_set(item, "module", usp_json_text(frame->module->path));
		if (name->file) {
			usp_json_set(item, "file", usp_json_text(name->file));
			usp_json_set(item, "line", json_object_new_int64(name->line));
		}
		if (name->inlined)
			usp_json_set(item, "inlined", json_object_new_boolean(true));
		if (frame->guessed)
			usp_json_set(item, "guessed", json_object_new_boolean(true));
		usp_json_push(stack, item);
	}
}

static json_object *thread_json(const struct usp_space *space, const struct usp_thread_stack *thread)
{
	json_object *object = json_object_new_object(), *stack = json_object_new_array();
	for (size_t i = 0; i < thread->count; i++) {
		struct named_frame frame;
		name_frame(space, &thread->frames[i], &frame);
		push_frame(stack, thread->frames[i].found.pc, &frame);
	}
	usp_json_set(object, "tid", json_object_new_int(thread->tid));
	usp_json_set(object, "comm", usp_json_text(thread->comm));
	usp_json_set(object, "complete", json_object_new_boolean(thread->end == USP_END_ROOT && !thread->has_guess));
	usp_json_set(object, "end", usp_json_text(usp_unwind_end_text(thread->end)));
	if (thread->failure)
		usp_json_set(object, "error", usp_json_text(thread->failure));
	usp_json_set(object, "stack", stack);
	return object;
}

static enum usp_status print_json(int32_t pid, const struct usp_process_stacks *stacks, struct usp_error *err)
{
	USP_AUTO_JSON json_object *root = json_object_new_object();
	json_object *threads = json_object_new_array();
	USP_FOR_EACH(thread, &stacks->threads)
		usp_json_push(threads, thread_json(stacks->space, thread));
	usp_json_set(root, "pid", json_object_new_int(pid));
	usp_json_set(root, "threads", threads);
	return usp_json_write(root, true, stdout, err);
}

static enum usp_status show(int32_t pid, struct usp_error *err)
{
	struct usp_symbolizer_options naming = { .symfs = flags.symfs.items,
						 .symfs_count = flags.symfs.count,
						 .no_inline = !flags.inlines,
						 .no_demangle = flags.no_demangle,
						 .notices = cli_notices };
	USP_AUTO(usp_symbolizer) struct usp_symbolizer *symbolizer = NULL;
	USP_TRY(usp_symbolizer_create(&naming, &symbolizer, err));
	struct usp_process_stacks_options taking = { pid, flags.mode, flags.max_frames, symbolizer };
	USP_AUTO_DEINIT(usp_process_stacks) struct usp_process_stacks stacks = { 0 };
	USP_TRY(usp_process_stacks_take(&taking, &stacks, err));
	return flags.format == FORMAT_JSON ? print_json(pid, &stacks, err) : print_text(&stacks, err);
}

static int run(int count, char **operands)
{
	if (count != 1)
		return cli_usage_error("expected one process id");
	char *end;
	long pid = strtol(operands[0], &end, 10);
	if (*end || pid <= 0 || pid > INT32_MAX)
		return cli_usage_error("'%s' is not a process id", operands[0]);
	struct usp_error err;
	if (show((int32_t)pid, &err) == USP_OK)
		return CLI_SUCCESS;
	int status = cli_fail(&err);
	if (err.status == USP_E_PERMISSION)
		cli_notice("the process must be yours and have no debugger attached; "
			   "where kernel.yama.ptrace_scope is above 0, run this as root");
	return status;
}

const struct cli_command cli_stack = {
	.name = "stack",
	.summary = "show the stacks of all threads of a live process",
	.operands = "PID",
	.details = "Each thread is stopped only while its registers and stack are copied.",
	.examples = "unspool stack 1234\n"
		    "unspool stack --inline --lines --format json 1234",
	.options = { options },
	.run = run,
};
