#include "cli/command.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "cli/message.h"

enum {
	MAX_OPTIONS = 128,
	FIRST_LONG = 256 // getopt_long gives this plus the index for a long option, which no letter can be.
};

const struct cli_command *cli_current;

static bool wants_help;
static const struct cli_option help_option = { "help", 'h', .on = &wants_help };

struct parser {
	const struct cli_option *options[MAX_OPTIONS];
	size_t count;
	struct option longs[MAX_OPTIONS + 1];
	char letters[MAX_OPTIONS * 3 + 3];
};

const struct cli_option *cli_option_at(const struct cli_command *command, size_t index)
{
	for (size_t table = 0; table < USP_COUNT(command->options); table++)
		for (const struct cli_option *option = command->options[table]; cli_option_exists(option); option++)
			if (index-- == 0)
				return option;
	return NULL;
}

/* Also the number of colons after its letter, for getopt. */
static int argument_kind(const struct cli_option *option)
{
	if (option->implied)
		return optional_argument;
	return option->value ? required_argument : no_argument;
}

static void build_parser(const struct cli_command *command, struct parser *parser)
{
	for (const struct cli_option *option = &help_option; option && parser->count < MAX_OPTIONS;
	     option = cli_option_at(command, parser->count - 1))
		parser->options[parser->count++] = option;

	char *letters = stpcpy(parser->letters, command->runs_program ? "+:" : ":");
	struct option *longs = parser->longs;
	for (size_t i = 0; i < parser->count; i++) {
		const struct cli_option *option = parser->options[i];
		int colons = argument_kind(option);
		if (option->name)
			*longs++ = (struct option){ option->name, colons, NULL, FIRST_LONG + i };
		if (option->letter) {
			*letters++ = option->letter;
			letters = mempcpy(letters, "::", colons);
		}
	}
}

static const struct cli_option *find_option(const struct parser *parser, int code)
{
	for (size_t i = 0; i < parser->count; i++)
		if (code == (int)(FIRST_LONG + i) || (code && code == parser->options[i]->letter))
			return parser->options[i];
	return NULL;
}

static int refuse_unknown(const struct parser *parser, const char *word)
{
	if (optopt && optopt < FIRST_LONG)
		return cli_usage_error("unknown option -%c", optopt);
	char name[64];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word + 2, "="), word + 2);
	if (optopt)
		return cli_usage_error("--%s takes no value", name);
	struct cli_suggestion suggestion = { .typed = name };
	for (const struct option *known = parser->longs; known->name; known++)
		cli_suggest(&suggestion, known->name);
	if (suggestion.best)
		return cli_usage_error("unknown option --%s; did you mean --%s?", name, suggestion.best);
	return cli_usage_error("unknown option --%s", name);
}

static bool parse_choice(const char *choices, const char *value, int *out)
{
	for (int index = 0; *choices; index++) {
		size_t length = strcspn(choices, "|");
		if (length == strlen(value) && strncasecmp(choices, value, length) == 0) {
			*out = index;
			return true;
		}
		choices += length + (choices[length] == '|');
	}
	return false;
}

static int parse_quantity(const struct cli_option *option, const char *spelled, const char *value)
{
	char *end;
	errno = 0;
	double quantity;
	if (option->number)
		quantity = *option->number = strtoull(value, &end, usp_starts_with(value, "0x") ? 16 : 10);
	else
		quantity = *option->real = strtod(value, &end);
	if (errno || *end || !(isdigit((uint8_t)*value) || *value == '.') || !isfinite(quantity))
		return cli_usage_error("%s takes a %snumber, not '%s'", spelled, option->number ? "whole " : "", value);
	if (quantity < option->least)
		return cli_usage_error("%s is at least %" PRIu64 ", not %s", spelled, option->least, value);
	if (option->most && quantity > option->most)
		return cli_usage_error("%s is at most %" PRIu64 ", not %s", spelled, option->most, value);
	return CLI_SUCCESS;
}

static int apply(const struct cli_option *option, const char *spelled, const char *value)
{
	if (option->on)
		*option->on = true;
	if (option->off)
		*option->off = false;
	if (!value)
		return option->value ? cli_usage_error("%s needs a value: %s", spelled, option->value) : CLI_SUCCESS;
	if (option->text)
		*option->text = value;
	if (option->list && !usp_vec_push(option->list, value))
		return cli_error("out of memory");
	if (option->choice && !parse_choice(option->value, value, option->choice))
		return cli_usage_error("%s takes %s, not '%s'", spelled, option->value, value);
	return option->number || option->real ? parse_quantity(option, spelled, value) : CLI_SUCCESS;
}

int cli_run(const struct cli_command *command, int argc, char **argv)
{
	cli_current = command;
	struct parser parser = { 0 };
	build_parser(command, &parser);
	for (int code; (code = getopt_long(argc, argv, parser.letters, parser.longs, NULL)) != -1;) {
		int wanted = code == ':' ? optopt : code;
		const struct cli_option *option = find_option(&parser, wanted);
		if (!option)
			return refuse_unknown(&parser, argv[optind - 1]);
		char spelled[64] = { '-', option->letter };
		if (wanted >= FIRST_LONG)
			snprintf(spelled, sizeof(spelled), "--%s", option->name);
		int status = apply(option, spelled, optarg && code != ':' ? optarg : option->implied);
		if (status != CLI_SUCCESS)
			return status;
	}
	if (wants_help) {
		cli_print_help(command, stdout);
		return CLI_SUCCESS;
	}
	return command->run(argc - optind, argv + optind);
}
