/* unspool symbolize: addr2line's flags and output. */
#include <inttypes.h>

#include "base/text.h"
#include "cli/message.h"
#include "symbols/files.h"
#include "symbols/lines.h"

enum {
	READ_SIZE = 64 << 10,
	LONGEST_LINE = 1 << 20,
};

static struct {
	const char *path, *style;
	bool addresses, functions, inlines, demangle, pretty, base_names;
	cli_list symfs;
} flags = { .path = "a.out" };

static const struct cli_option options[] = {
	{ "exe", 'e', "FILE", "the binary or its debug file (a.out)", .text = &flags.path },
	{ "addresses", 'a', NULL, "show each address before its answer", .on = &flags.addresses },
	{ "functions", 'f', NULL, "show the names of functions", .on = &flags.functions },
	{ "inlines", 'i', NULL, "also show the callers that the code was inlined into", .on = &flags.inlines },
	{ NULL, 'C', NULL, "demangle names", .on = &flags.demangle },
	{ "demangle", 0, "STYLE", "as -C; the style is told from each name", .text = &flags.style, .implied = "auto" },
	{ "pretty-print", 'p', NULL, "put each place on one line", .on = &flags.pretty },
	{ "basenames", 's', NULL, "leave the folders out of paths", .on = &flags.base_names },
	{ "symfs", 0, "DIR", "look for debug files here too; may repeat", .list = &flags.symfs },
	{ 0 },
};

struct session {
	struct usp_module *module;
	int address_digits;
	struct usp_buffer input, output;
};

static void session_deinit(struct session *session)
{
	usp_buffer_deinit(&session->input);
	usp_buffer_deinit(&session->output);
}

static void append_name(struct usp_buffer *out, const struct usp_name *name, uint32_t discriminator)
{
	if (flags.functions) {
		usp_text_printable(out, name->function ? name->function : "??");
		usp_buffer_text(out, flags.pretty ? " at " : "\n");
	}
	const char *file = name->file ? name->file : "??";
	usp_text_printable(out, flags.base_names ? usp_base_name(file) : file);
	if (!name->line)
		usp_buffer_text(out, ":?\n");
	else if (discriminator)
		usp_buffer_printf(out, ":%" PRIu32 " (discriminator %" PRIu32 ")\n", name->line, discriminator);
	else
		usp_buffer_printf(out, ":%" PRIu32 "\n", name->line);
}

/** Text that is no address reads as 0, and gets an answer too: perf sends a comma to find the end of the one before. */
static void answer(struct session *session, const char *text)
{
	struct usp_buffer *out = &session->output;
	uint64_t vaddr = strtoull(text + usp_order_mark_size(text), NULL, 16);
	if (flags.addresses)
		usp_buffer_printf(out, "0x%0*" PRIx64 "%s", session->address_digits, vaddr, flags.pretty ? ": " : "\n");
	struct usp_name names[USP_MAX_NAMES];
	size_t count = usp_module_names(session->module, usp_module_address_of(session->module, vaddr), true, names);
	if (count == 1 && !names[0].function && !names[0].file) {
		if (flags.functions)
			usp_buffer_text(out, flags.pretty ? "?? " : "??\n");
		usp_buffer_text(out, "??:0\n");
		return;
	}
	for (size_t i = 0; i < (flags.inlines ? count : 1); i++) {
		if (i && flags.pretty)
			usp_buffer_text(out, " (inlined by) ");
		append_name(out, &names[i], names[0].discriminator); // addr2line repeats it for the callers.
	}
}

/** A carriage return ends a line too. */
static void answer_line(struct session *session, char *line)
{
	do
		answer(session, strsep(&line, "\r"));
	while (line && *line);
}

/** Answers the whole lines of the input, and keeps the rest. */
static enum usp_status answer_lines(struct session *session, struct usp_error *err)
{
	struct usp_buffer *input = &session->input;
	char *line = input->items, *end = line + input->count;
	for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
		*newline = '\0';
		answer_line(session, line);
		USP_TRY(usp_buffer_flush_if_full(&session->output, stdout, err));
	}
	input->count = end - line;
	memmove(input->items, line, input->count);
	if (input->count > LONGEST_LINE)
		return usp_fail(err, USP_E_LIMIT, "a line of the input is longer than the limit of 1 MiB");
	return USP_OK;
}

static enum usp_status answer_input(struct session *session, struct usp_error *err)
{
	for (;;) {
		// The other end of a pipe may wait for these answers before it asks again.
		USP_TRY(usp_buffer_flush(&session->output, stdout, err));
		fflush(stdout);
		char *room = usp_buffer_reserve(&session->input, READ_SIZE);
		if (!room)
			return usp_fail_nomem(err);
		long size = USP_RETRY(read(STDIN_FILENO, room, READ_SIZE));
		if (size < 0)
			return usp_fail_errno(err, "cannot read standard input");
		if (!size && !session->input.count)
			return USP_OK;
		session->input.count += size;
		if (!size) // The last line lacks its newline.
			usp_buffer_char(&session->input, '\n');
		USP_TRY(answer_lines(session, err));
	}
}

static enum usp_status symbolize(int count, char **addresses, struct usp_error *err)
{
	struct usp_symbolizer_options naming = { .symfs = flags.symfs.items,
						 .symfs_count = flags.symfs.count,
						 .no_demangle = !flags.demangle && !flags.style,
						 .as_addr2line = true,
						 .notices = cli_notices };
	USP_AUTO(usp_symbolizer) struct usp_symbolizer *symbolizer = NULL;
	USP_TRY(usp_symbolizer_create(&naming, &symbolizer, err));
	USP_AUTO_DEINIT(session) struct session session = { 0 };
	session.module = usp_symbolizer_module(symbolizer, flags.path, USP_MODULE_ELF, NULL);
	if (!session.module)
		return usp_fail_nomem(err);
	struct usp_module_file file;
	USP_TRY(usp_module_use_path(session.module, flags.path, err));
	USP_TRY(usp_module_open(session.module, &file, err));
	session.address_digits = file.is_64_bit ? 16 : 8;
	for (int i = 0; i < count; i++)
		answer(&session, addresses[i]);
	if (!count)
		USP_TRY(answer_input(&session, err));
	return usp_buffer_flush(&session.output, stdout, err);
}

static int run(int count, char **operands)
{
	struct usp_error err;
	return symbolize(count, operands, &err) == USP_OK ? CLI_SUCCESS : cli_fail(&err);
}

const struct cli_command cli_symbolize = {
	.name = "symbolize",
	.summary = "turn addresses into functions, files and lines, as addr2line does",
	.operands = "[ADDRESS...]",
	.details = "Addresses are in hex. With none given it reads one from each line of standard input, and answers\n"
		   "before it waits for more.",
	.examples = "unspool symbolize -e ./program -fiCp 0x1189\n"
		    "unspool symbolize -e libx.so -afi < addresses.txt",
	.options = { options },
	.run = run,
};
