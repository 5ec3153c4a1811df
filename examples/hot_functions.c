/* Lists the functions in which a profile's weight was spent. Given a format and a file too, it then exports the
 *profile.
 *
 *	cc hot_functions.c $(pkg-config --cflags --libs unspool) -o hot_functions
 *	./hot_functions perf.data [pprof cpu.pb.gz] */
#include <err.h>
#include <inttypes.h>

#include <unspool/profile.h>

static void print_notice(void *context, const char *message)
{
	(void)context;
	warnx("%s", message);
}

static bool print_row(void *context, const struct usp_profile_row *row)
{
	(void)context;
	struct usp_frame_info frame = { .size = sizeof(frame), .function = "(no stack)" };
	usp_frames_get(row->frames, 0, &frame);
	printf("%" PRIu64 "\t%" PRIu64 "\t%s\n", row->self_weight, row->total_weight, frame.function);
	return true;
}

static void print_functions(struct usp_trace *trace)
{
	struct usp_profile *profile;
	struct usp_profile_totals totals = { .size = sizeof(totals) };
	struct usp_error error;
	if (usp_profile_read(trace, NULL, &profile, &error) != USP_OK ||
	    usp_profile_get_totals(profile, &totals, &error) != USP_OK)
		errx(1, "%s", error.message);
	printf("%" PRIu64 " samples of %s, %" PRIu64 " %s\n", totals.samples, totals.event, totals.weight, totals.unit);
	if (usp_profile_walk(profile, USP_PROFILE_BY_SELF, print_row, NULL, &error) != USP_OK)
		errx(1, "%s", error.message);
	usp_profile_destroy(profile);
}

static void export_to(struct usp_trace *trace, const char *format, const char *path)
{
	FILE *file = fopen(path, "wx"); // With x, no earlier file is replaced.
	if (!file)
		err(1, "%s", path);
	struct usp_error error;
	if (usp_profile_export(trace, NULL, format, file, &error) != USP_OK) {
		remove(path);
		errx(1, "%s", error.message);
	}
	if (fclose(file) != 0)
		err(1, "%s", path);
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 4)
		errx(2, "usage: hot_functions INPUT [FORMAT FILE]");
	struct usp_trace_options options = { .size = sizeof(options), .on_notice = print_notice };
	struct usp_trace *trace;
	struct usp_error error;
	if (usp_trace_open((const char *const *)argv + 1, 1, &options, &trace, &error) != USP_OK)
		errx(1, "%s", error.message);
	print_functions(trace);
	if (argc == 4)
		export_to(trace, argv[2], argv[3]);
	usp_trace_destroy(trace);
	return 0;
}
