/* Names addresses. Given a file, it is the companion of crash_handler.c, and reads an address from each line of its
 * input. Given nothing, it names its own stack.
 *
 *	cc -g name_addresses.c $(pkg-config --cflags --libs unspool) -o name_addresses
 *	./crash_handler 2>&1 | ./name_addresses crash_handler
 *	./name_addresses */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <unspool/symbols.h>
#include <unspool/unwind.h>

static void print_address(struct usp_symbols *symbols, uint64_t address)
{
	const struct usp_frames *frames;
	struct usp_error error;
	if (usp_symbols_lookup(symbols, address, &frames, &error) != USP_OK)
		errx(1, "%s", error.message);
	struct usp_frame_info frame = { .size = sizeof(frame) };
	for (size_t i = 0; usp_frames_get(frames, i, &frame); i++) {
		printf("%s%s", i ? " (inlined by) " : "", frame.function);
		if (frame.file)
			printf(" at %s:%u", frame.file, frame.line);
		printf("\n");
	}
}

static void print_input(struct usp_symbols *symbols)
{
	char line[256];
	while (fgets(line, sizeof(line), stdin)) {
		char *end;
		uint64_t address = strtoull(line, &end, 16);
		if (end > line && (*end == '\n' || !*end))
			print_address(symbols, address);
	}
}

__attribute__((noinline)) static void print_own_stack(struct usp_symbols *symbols)
{
	void *returns[64];
	int count = usp_backtrace(returns, 64);
	for (int i = 0; i < count; i++)
		print_address(symbols, (uintptr_t)returns[i] - 1); // A return address lies after its call.
}

int main(int argc, char **argv)
{
	struct usp_symbols *symbols;
	struct usp_error error;
	enum usp_status status = argc > 1 ? usp_symbols_open_file(argv[1], NULL, &symbols, &error)
					  : usp_symbols_open_process(0, NULL, &symbols, &error);
	if (status != USP_OK)
		errx(1, "%s", error.message);
	if (argc > 1)
		print_input(symbols);
	else
		print_own_stack(symbols);
	usp_symbols_destroy(symbols);
	return 0;
}
