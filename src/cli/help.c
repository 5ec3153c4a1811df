/* A command's --help. */
#include "cli/command.h"

enum {
	HELP_COLUMN = 30,
	WIDTH = 100
};

static void print_wrapped(const char *text, FILE *file)
{
	for (int column = HELP_COLUMN; *text; text += *text == ' ') {
		int length = strcspn(text, " ");
		if (column > HELP_COLUMN && column + 1 + length > WIDTH) {
			fprintf(file, "\n%*s", HELP_COLUMN, "");
			column = HELP_COLUMN;
		}
		column += fprintf(file, "%s%.*s", column > HELP_COLUMN ? " " : "", length, text);
		text += length;
	}
	fputc('\n', file);
}

const char *cli_option_spelling(const struct cli_option *option, char text[CLI_SPELLING_SIZE])
{
	int used = 0;
	if (option->letter)
		used = sprintf(text, option->name ? "-%c, " : "-%c", option->letter);
	used += snprintf(text + used, CLI_SPELLING_SIZE - used, "%s%s", option->name ? "--" : "", option->name ?: "");
	if (option->value && used < CLI_SPELLING_SIZE)
		snprintf(text + used, CLI_SPELLING_SIZE - used, option->implied ? "[=%s]" : " %s",
			 cli_option_value(option));
	return text;
}

static void print_option(const struct cli_option *option, FILE *file)
{
	char spelling[CLI_SPELLING_SIZE];
	int column = fprintf(file, "  %s%s", option->letter ? "" : "    ", cli_option_spelling(option, spelling));
	if (column > HELP_COLUMN - 2) {
		fputc('\n', file);
		column = 0;
	}
	fprintf(file, "%*s", HELP_COLUMN - column, "");
	print_wrapped(option->help, file);
}

void cli_print_help(const struct cli_command *command, FILE *file)
{
	fprintf(file, "unspool %s: %s\n\nUsage: unspool %s [OPTION...] %s\n", command->name, command->summary,
		command->name, command->operands);
	if (command->details)
		fprintf(file, "\n%s\n", command->details);
	for (size_t table = 0; table < USP_COUNT(command->options) && command->options[table]; table++) {
		fputc('\n', file);
		for (const struct cli_option *option = command->options[table]; cli_option_exists(option); option++)
			if (option->help)
				print_option(option, file);
	}
	fputs("\nExamples:\n", file);
	for (const char *line = command->examples; *line; line += *line == '\n') {
		int length = strcspn(line, "\n");
		fprintf(file, "  %.*s\n", length, line);
		line += length;
	}
}
