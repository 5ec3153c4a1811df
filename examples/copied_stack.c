/* Copies a stack now and walks it later, as a sampler that must not keep a thread waiting does.
 *
 *     cc copied_stack.c $(pkg-config --cflags --libs unspool-rt) -no-pie -o copied_stack
 *     ./copied_stack | grep ^0x | unspool symbolize -f -p -e copied_stack */
#include <inttypes.h>
#include <stdio.h>

#include <unspool/unwind.h>

struct sample {
	struct usp_registers registers;
	size_t size;
	char stack[32 * 1024];
};

/** A stack holds the red zones of AddressSanitizer, which would report a memcpy of it. */
__attribute__((noinline, no_sanitize_address)) static void take_sample(struct sample *sample, const void *stack_top)
{
	usp_registers_capture(&sample->registers);
	const volatile char *byte = (const char *)(uintptr_t)usp_registers_sp(&sample->registers);
	for (sample->size = 0; byte != stack_top && sample->size < sizeof(sample->stack);)
		sample->stack[sample->size++] = *byte++;
}

int main(int argc, char **argv)
{
	(void)argc;
	static struct sample sample;
	take_sample(&sample, argv); // The arguments lie above the main thread's first frame.

	// Without a target, the copy is taken to refer to this process's code.
	struct usp_walk_options options = {
		.size = sizeof(options),
		.registers = &sample.registers,
		.stack = sample.stack,
		.stack_size = sample.size,
	};
	struct usp_unwind_cursor cursor;
	usp_unwind_cursor_init(&cursor, &options);
	for (struct usp_frame frame; usp_unwind_cursor_step(&cursor, &frame);)
		printf("0x%" PRIx64 "\n", frame.pc - frame.after_call);
	puts(usp_unwind_end_text(usp_unwind_cursor_end(&cursor)));
	return 0;
}
