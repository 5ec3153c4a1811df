/* What the user gave to an option of a shared table, for a command that has to know before it opens its inputs. */
#pragma once

#include <string.h>

#include "cli/command.h"

/** The command in progress has an option of this name. */
static inline const struct cli_option *cli_given(const char *name)
{
	const struct cli_option *option;
	for (size_t i = 0; (option = cli_option_at(cli_current, i)); i++)
		if (option->name && strcmp(option->name, name) == 0)
			break;
	return option;
}
