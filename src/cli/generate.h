/* Manual pages and shell completions, from the same tables as --help. */
#pragma once

#include "cli/command.h"

/** Of one command or, for NULL, the page that lists them. */
void cli_write_manual(const struct cli_command *command, FILE *file);
void cli_write_bash_completion(FILE *file);
void cli_write_zsh_completion(FILE *file);
