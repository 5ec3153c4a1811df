#include "cli/tui/screen.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static struct termios before;
static bool entered;

bool cli_screen_enter(void)
{
	if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &before) != 0)
		return false;
	struct termios raw = before;
	raw.c_lflag &= ~(ICANON | ECHO);
	raw.c_cc[VMIN] = raw.c_cc[VTIME] = 0;
	raw.c_cc[VSUSP] = _POSIX_VDISABLE; // Ctrl-Z would leave the shell with this screen.
	entered = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
	if (entered)
		fputs("\033[?1049h\033[?25l\033[?7l", stdout); // The other screen, with no cursor and no wrapping.
	return entered;
}

void cli_screen_leave(void)
{
	if (!entered)
		return;
	entered = false;
	fputs("\033[?7h\033[?25h\033[?1049l", stdout);
	fflush(stdout);
	tcsetattr(STDIN_FILENO, TCSANOW, &before);
}

int cli_screen_key(void)
{
	unsigned char key[3];
	if (!entered || read(STDIN_FILENO, key, 1) != 1)
		return CLI_NO_KEY;
	// The arrows are Escape, a bracket, and A to D.
	if (key[0] == CLI_KEY_ESCAPE && read(STDIN_FILENO, key + 1, 2) == 2)
		return key[2] >= 'A' && key[2] <= 'D' ? CLI_KEY_UP + key[2] - 'A' : CLI_NO_KEY;
	return key[0];
}

void cli_screen_size(unsigned *columns, unsigned *rows)
{
	struct winsize size = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	*columns = size.ws_col ?: 80;
	*rows = size.ws_row ?: 24;
}
