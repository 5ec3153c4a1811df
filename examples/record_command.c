/* Records a command, and exits as it did.
 *
 *	cc record_command.c $(pkg-config --cflags --libs unspool) -o record_command
 *	./record_command perf.data ./program */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include <unspool/record.h>

static void print_notice(void *context, const char *message)
{
	(void)context;
	warnx("%s", message);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: record_command FILE COMMAND [ARGUMENT...]");
	struct usp_record_options options = { .size = sizeof(options),
					      .output = argv[1],
					      .command = (const char *const *)argv + 2,
					      .on_notice = print_notice };
	struct usp_record_session *session;
	struct usp_error error;
	if (usp_record_start(&options, &session, &error) != USP_OK)
		errx(1, "%s", error.message);

	struct usp_record_result result = { .size = sizeof(result) };
	enum usp_status status = usp_record_wait(session, &result, &error);
	usp_record_destroy(session);
	if (status != USP_OK)
		errx(1, "%s", error.message);
	printf("%" PRIu64 " samples, %" PRIu64 " lost\n", result.samples, result.lost);
	return result.exit_status;
}
