#include "cli/tui/terminal.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "cli/message.h"

enum {
	EVENTS_PER_CLOCK_READING = 1024,
	PROGRESS_INTERVAL = USP_NS_PER_S / 2,
};

static bool is_dumb(void)
{
	return strcmp(getenv("TERM") ?: "dumb", "dumb") == 0;
}

struct usp_text_style cli_text_style(void)
{
	struct winsize size;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
		return (struct usp_text_style){ 0 };
	return (struct usp_text_style){ .width = size.ws_col, .colour = !is_dumb() && !*(getenv("NO_COLOR") ?: "") };
}

FILE *cli_pager_open(void)
{
	cli_progress_clear();
	const char *pager = getenv("PAGER") ?: "if command -v less >/dev/null; then less; else cat; fi";
	if (!isatty(STDOUT_FILENO) || is_dumb() || !*pager)
		return stdout;
	setenv("LESS", "FRX", 0); // No paging of what fits; colours pass; the text stays on the screen.
	fflush(stdout);
	FILE *pipe = popen(pager, "w");
	if (!pipe)
		return stdout;
	// The pager has the terminal until it ends: neither Ctrl-C nor its leaving may end us first.
	signal(SIGINT, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	return pipe;
}

enum usp_status cli_pager_close(FILE *file, enum usp_status status)
{
	if (file == stdout)
		return status;
	bool left_early = ferror(file);
	pclose(file);
	return left_early ? USP_OK : status;
}

enum usp_status cli_progress_observe(void *context USP_UNUSED, const struct usp_event *event USP_UNUSED,
				     struct usp_error *err USP_UNUSED)
{
	static uint64_t count, next_time;
	if (count++ % EVENTS_PER_CLOCK_READING || usp_now() < next_time)
		return USP_OK;
	if (next_time && !is_dumb())
		cli_progress("read %" PRIu64 " events", count - 1);
	next_time = usp_now() + PROGRESS_INTERVAL;
	return USP_OK;
}
