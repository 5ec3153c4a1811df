/* Prints the stack of each event with its names and lines, and says why it ends. Any further arguments are folders in
 * which to look for binaries and debug files.
 *
 *	cc print_frames.c $(pkg-config --cflags --libs unspool) -o print_frames
 *	./print_frames perf.data [FOLDER...] */
#include <err.h>
#include <stdio.h>

#include <unspool/trace.h>

static const char *class_name(uint32_t frame_class)
{
	static const char *const names[] = { "native", "kernel", "runtime", "imported", "marker" };
	return frame_class < sizeof(names) / sizeof(*names) ? names[frame_class] : "other";
}

static void print_frame(const struct usp_frame_info *frame)
{
	printf("\t%s\t0x%llx\t%s", class_name(frame->frame_class), (unsigned long long)frame->address, frame->function);
	if (frame->file)
		printf("\t%s:%u", frame->file, frame->line);
	if (frame->flags & USP_FRAME_INLINED)
		printf("\tinlined");
	printf("\n");
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: print_frames INPUT [FOLDER...]");
	const char *const *words = (const char *const *)argv;
	struct usp_trace_options options = { .size = sizeof(options), .symfs = words + 2 };
	struct usp_trace *trace;
	struct usp_error error;
	if (usp_trace_open(words + 1, 1, &options, &trace, &error) != USP_OK)
		errx(1, "%s", error.message);

	const struct usp_event *event;
	enum usp_status status;
	while ((status = usp_trace_next(trace, &event, &error)) == USP_OK && event) {
		const struct usp_frames *frames;
		if (usp_trace_frames(trace, event, &frames, &error) != USP_OK)
			errx(1, "%s", error.message);
		printf("%s (%s)\n", usp_event_type_name(usp_event_type_of(event)),
		       usp_unwind_end_text(usp_event_stack_end(event)));
		struct usp_frame_info frame = { .size = sizeof(frame) };
		for (size_t i = 0; usp_frames_get(frames, i, &frame); i++)
			print_frame(&frame);
	}
	if (status != USP_OK)
		errx(1, "%s", error.message);
	usp_trace_destroy(trace);
	return 0;
}
