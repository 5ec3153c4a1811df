/* The terminal as a full screen with single key presses. */
#pragma once

#include <stdbool.h>

#define CLI_HOME "\033[H"
#define CLI_INVERSE "\033[7m"
#define CLI_CLEAR_LINE "\033[K" // From the cursor on.
#define CLI_CLEAR_BELOW "\033[J"

enum {
	CLI_NO_KEY = 0,
	CLI_KEY_ESCAPE = 27,
	CLI_KEY_UP = 256,
	CLI_KEY_DOWN,
	CLI_KEY_RIGHT,
	CLI_KEY_LEFT
};

/** False, with nothing changed, unless standard input and output are a terminal. */
bool cli_screen_enter(void);
/** Does nothing unless it was entered. */
void cli_screen_leave(void);

/** A key that has been pressed, or CLI_NO_KEY. It does not wait. */
int cli_screen_key(void);
void cli_screen_size(unsigned *columns, unsigned *rows);
