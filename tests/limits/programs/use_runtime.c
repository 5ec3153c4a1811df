// Uses libunspool-rt to walk its stack or, given `trace FOLDER`, to trace. A failure ends it with a message.
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <unspool/tracer.h>
#include <unspool/unwind.h>

USP_ENUM(answer, uint8_t, USP_VALUE("YES", 1));
USP_EVENT(test, step, "A step", USP_U64(number), USP_STRING(text), USP_ENUM_FIELD(answer, reply));

static struct usp_error failure;

static void check(enum usp_status status)
{
	if (status != USP_OK)
		errx(1, "%s", failure.message);
}

static void trace(const char *folder)
{
	struct usp_tracer_options options = { .size = sizeof(options), .folder = folder, .stacks = "*" };
	check(usp_tracer_start(&options, &failure));
	check(usp_tracer_enable("test:*", true, &failure));
	if (!usp_enabled(test, step))
		errx(1, "the event could not be declared");
	for (uint64_t number = 0; number < 3; number++)
		usp_emit(test, step, number, "text", 1);
	usp_tracer_stop();
}

// A walk has no error to give: it must be whole, or not claim to be.
static void walk(struct usp_walk_options *options, struct usp_target *to_destroy)
{
	struct usp_snapshot snapshot;
	usp_snapshot_take(options, &snapshot);
	usp_target_destroy(to_destroy);
	if (snapshot.end != USP_END_ROOT)
		errx(1, "%s", usp_unwind_end_text(snapshot.end));
	printf("%u frames\n", snapshot.count);
}

static void walk_as_target(void)
{
	struct usp_target *target;
	struct usp_registers registers;
	usp_registers_capture(&registers);
	check(usp_target_open_process(getpid(), &target, &failure));
	walk(&(struct usp_walk_options){ .size = sizeof(struct usp_walk_options),
					 .registers = &registers,
					 .target = target },
	     target);
}

int main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], "trace") == 0) {
		trace(argv[2]);
		return 0;
	}
	for (uint32_t cache = USP_CACHE_GLOBAL; cache <= USP_CACHE_NONE; cache++)
		walk(&(struct usp_walk_options){ .size = sizeof(struct usp_walk_options), .cache = cache }, NULL);
	walk_as_target();
	return 0;
}
