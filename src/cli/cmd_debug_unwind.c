#include "cli/message.h"
#include "export/text/unwind_steps.h"
#include "perfdata/extract.h"

static struct usp_steps_request request = { .sample = USP_NO_SAMPLE };
static const char *input = "perf.data", *folder;
static cli_list symfs;
static int mode = -1;

static const struct cli_option options[] = {
	{ "input", 'i', "FILE", "the recording (perf.data)", .text = &input },
	{ "sample", 0, "N", "show each step of one sample's walk; they are numbered from 0",
	  .number = &request.sample },
	{ "failed", 0, NULL, "show each walk that does not reach its root", .on = &request.failed },
	{ "extract", 0, "DIR", "write the embedded files there, at their own paths", .text = &folder },
	{ "unwind", 0, "mix|qut|dwarf|fp", "walk in this mode, not the recorded one", .choice = &mode },
	{ "symfs", 0, "DIR", "look there too for binaries that are not embedded. May repeat", .list = &symfs },
	{ 0 },
};

static enum usp_status debug_unwind(struct usp_error *err)
{
	struct usp_symbolizer_options wanted = { .symfs = symfs.items,
						 .symfs_count = symfs.count,
						 .notices = cli_notices };
	USP_AUTO(usp_symbolizer) struct usp_symbolizer *symbolizer = NULL;
	USP_TRY(usp_symbolizer_create(&wanted, &symbolizer, err));
	USP_AUTO_DEINIT(usp_perf_replay) struct usp_perf_replay replay = { 0 };
	struct usp_perfdata *recording;
	USP_TRY(usp_perfdata_open(input, &recording, err));
	USP_TRY(usp_perf_replay_open(&replay, recording, symbolizer, err));
	if (folder)
		USP_TRY(usp_perfdata_extract(replay.file, folder, err));
	request.override_mode = mode >= 0;
	replay.unwinding.mode = request.override_mode ? mode : USP_UNWIND_MIX;
	USP_TRY(usp_write_unwind_steps(&replay, request, stdout, err));
	if (replay.file->cut)
		cli_notice("%s is cut short: %s", replay.file->path, replay.file->cut);
	return USP_OK;
}

static int run(int count, char **operands)
{
	if (count > 1)
		return cli_usage_error("give one recording");
	input = count ? operands[0] : input;
	struct usp_error err;
	return debug_unwind(&err) == USP_OK ? CLI_SUCCESS : cli_fail(&err);
}

const struct cli_command cli_debug_unwind = {
	.name = "debug-unwind",
	.summary = "unwind kept stacks again, step by step; list embedded files",
	.operands = "[FILE]",
	.details = "It takes the recordings of record --keep-stacks, of perf record --call-graph dwarf, and of\n"
		   "simpleperf's --keep-failed-unwinding-debug-info.",
	.examples = "unspool record --keep-stacks=failed -- ./program\n"
		    "unspool debug-unwind --failed\n"
		    "unspool debug-unwind --extract binaries",
	.options = { options },
	.run = run,
};
