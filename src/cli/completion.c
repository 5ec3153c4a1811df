/* Completion for bash and zsh. */
#include "cli/generate.h"

static void write_choices(const char *choices, FILE *file)
{
	for (; *choices; choices++)
		fputc(*choices == '|' ? ' ' : *choices, file);
}

static void write_bash_command(const struct cli_command *command, FILE *file)
{
	const struct cli_option *option;
	for (size_t i = 0; (option = cli_option_at(command, i)); i++) {
		if (!option->choice || !option->name || option->implied)
			continue;
		fprintf(file, "\t'%s --%s') words='", command->name, option->name);
		write_choices(cli_option_value(option), file);
		fputs("' ;;\n", file);
	}
	fprintf(file, "\t'%s '*) [[ $2 == -* ]] && words='--help", command->name);
	for (size_t i = 0; (option = cli_option_at(command, i)); i++)
		if (option->name && option->help)
			fprintf(file, " --%s", option->name);
	fputs("' ;;\n", file);
}

void cli_write_bash_completion(FILE *file)
{
	fputs("_unspool() {\n\tlocal words=\n\tcase \"${COMP_WORDS[1]} $3\" in\n", file);
	for (const struct cli_command *const *command = cli_commands; *command; command++)
		write_bash_command(*command, file);
	fputs("\tesac\n\t((COMP_CWORD == 1)) && words='", file);
	for (const struct cli_command *const *command = cli_commands; *command; command++)
		fprintf(file, "%s ", (*command)->name);
	fputs("'\n\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\n"
	      "complete -o default -F _unspool unspool\n",
	      file);
}

/* For within single quotes, and within the brackets of _arguments. */
static void write_zsh_text(const char *text, FILE *file)
{
	for (; *text; text++) {
		if (strchr("[]:\\", *text))
			fputc('\\', file);
		if (*text == '\'')
			fputs("'\\''", file);
		else
			fputc(*text, file);
	}
}

static void write_zsh_option(const struct cli_option *option, FILE *file)
{
	fprintf(file, " \\\n\t'%s--%s", option->list ? "*" : "", option->name);
	if (option->value)
		fputs(option->implied ? "=-" : "=", file);
	fputc('[', file);
	write_zsh_text(option->help, file);
	if (option->value && option->choice) {
		fputs("]:value:(", file);
		write_choices(cli_option_value(option), file);
		fputs(")'", file);
	} else {
		fputs(option->value ? "]:value:_files'" : "]'", file);
	}
}

static void write_zsh_command(const struct cli_command *command, FILE *file)
{
	fprintf(file, "%s) _arguments -S", command->name);
	const struct cli_option *option;
	for (size_t i = 0; (option = cli_option_at(command, i)); i++)
		if (option->name && option->help)
			write_zsh_option(option, file);
	fprintf(file, " \\\n\t'%s' ;;\n", command->runs_program ? "*::command:_normal" : "*:file:_files");
}

void cli_write_zsh_completion(FILE *file)
{
	fputs("#compdef unspool\nif ((CURRENT == 2)); then\n\tlocal -a subcommands=(\n", file);
	for (const struct cli_command *const *command = cli_commands; *command; command++) {
		fprintf(file, "\t\t'%s:", (*command)->name);
		write_zsh_text((*command)->summary, file);
		fputs("'\n", file);
	}
	fputs("\t)\n\t_describe command subcommands\n\treturn\nfi\nshift words\n((CURRENT--))\ncase $words[1] in\n",
	      file);
	for (const struct cli_command *const *command = cli_commands; *command; command++)
		write_zsh_command(*command, file);
	fputs("esac\n", file);
}
