// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>

#include "options.h"

#define HELP_WIDTH 80
#define OPTIONS_MAX 32
/* getopt_long() returns this plus the row's index for a long option. */
#define FIRST_ROW 256

struct parser {
	struct option long_options[OPTIONS_MAX + 3];
	char letters[2 * OPTIONS_MAX + 5];
	const struct cli_option *option;	/* the row that was just read, or NULL */
};

/* @order starts getopt's option string: "+" stops at the first word, "-" returns each word. */
static void parser_init(struct parser *parser, const char *order)
{
	struct rf_text letters = rf_text_in(parser->letters, sizeof(parser->letters));
	struct option *next = parser->long_options;

	rf_text_add(&letters, "%s:", order);
	for_each_option(option, current_command) {
		int row = (int)(next - parser->long_options);

		if (row == OPTIONS_MAX)
			abort();
		/* getopt_long() takes the first of several matches that return the same value. */
		*next++ = (struct option){ option->name, !!option->argument, NULL,
					   FIRST_ROW + row - option->yields_prefix };
		if (option->letter)
			rf_text_add(&letters, "%c%s", option->letter, option->argument ? ":" : "");
	}
	/* For the other commands, main() has already taken these two out of the arguments. */
	if (current_command->program != PROGRAM_NONE) {
		*next++ = (struct option){ "json", no_argument, NULL, 'j' };
		*next++ = (struct option){ "help", no_argument, NULL, 'h' };
		rf_text_add(&letters, "jh");
	}
	*next = (struct option){};
	optind = 0;
}

static int parser_next(struct parser *parser, int argc, char **argv)
{
	int row, result = getopt_long(argc, argv, parser->letters, parser->long_options, &row);

	parser->option = result >= FIRST_ROW ? &current_command->options[row] : NULL;
	for_each_option(option, current_command)
		if (option->letter == result)
			parser->option = option;
	return result;
}

bool option_is_accepted(const struct cli_option *option, const struct command *subcommand)
{
	const char *const *name = option->only;

	while (name && *name && subcommand && strcmp(*name, subcommand->name) != 0)
		name++;
	return !name || *name;
}

static struct rf_scan scan_argument(const char *text, struct rf_error *error)
{
	size_t len = strnlen(text, RF_LINE_MAX);

	return (struct rf_scan){ .line = text, .len = len, .word.len = len, .error = error };
}

u64 parse_number_argument(const char *option, const char *text, u64 min, u64 max)
{
	struct rf_error error;
	struct rf_scan scan = scan_argument(text, &error);
	u64 number;

	if (!rf_scan_number(&scan, min, max, &number))
		die_usage("%s: %s", option, error.text);
	return number;
}

static u64 parse_time_argument(const char *option, const char *text, u64 min)
{
	struct rf_error error;
	struct rf_scan scan = scan_argument(text, &error);
	u64 ns;

	if (!rf_scan_time(&scan, 24ULL * 3600 * NSEC_PER_SEC, &ns))
		die_usage("%s: %s", option, error.text);
	if (!ns)
		die_usage("%s must be more than zero", option);
	if (ns < min)
		die_usage("%s must be at least %llums", option, min / NSEC_PER_MSEC);
	return ns;
}

static void option_store_unchecked(const struct cli_option *option)
{
	if (option->flag)
		*option->flag = true;
	if (option->text)
		*option->text = optarg;
}

static void option_store(const struct cli_option *option)
{
	const char *name = temp_format("--%s", option->name);

	if (!option_is_accepted(option, current_subcommand))
		die_usage("%s is not an option of '%s'", name, current_subcommand->name);
	option_store_unchecked(option);
	if (option->number)
		*option->number = parse_number_argument(name, optarg, option->min,
							option->max ?: U32_MAX);
	if (option->time)
		*option->time = parse_time_argument(name, optarg, option->min);
	if (option->parse)
		option->parse(option, optarg);
}

static noreturn void die_bad_argument(int result, const char *argument)
{
	if (result == ':')
		die_usage("%s needs a value", argument);
	if (!strncmp(argument, "--", 2) && optopt && strchr(argument, '='))
		die_usage("%.*s takes no value", (int)strcspn(argument, "="), argument);
	if (optopt)
		die_usage("there is no option -%c", optopt);
	die_usage("there is no option %s", argument);
}

/* Return: the index of the first "--", or @argc. */
static int end_of_options(int argc, char **argv)
{
	int end = 1;

	while (end < argc && strcmp(argv[end], "--") != 0)
		end++;
	return end;
}

/* Stores the current command's options, and exits on a mistake or after --help. */
struct arguments options_parse(int argc, char **argv)
{
	enum program_position program = current_command->program;
	int end = program == PROGRAM_AFTER_DASHES ? end_of_options(argc, argv) : argc;
	struct parser parser;
	int result;

	parser_init(&parser, program == PROGRAM_AFTER_OPTIONS ? "+" : "");
	while ((result = parser_next(&parser, end, argv)) != -1)
		if (parser.option)
			option_store(parser.option);
		else if (result == 'j')
			json_output = true;
		else if (result == 'h')
			show_help();
		else
			die_bad_argument(result, argv[optind - 1]);
	if (program == PROGRAM_AFTER_OPTIONS)
		return (struct arguments){ .program = optind < argc ? argv + optind : NULL };
	return (struct arguments){ .words = argv + optind, .count = end - optind,
				   .program = end < argc ? argv + end + 1 : NULL };
}

/*
 * Stores only the flags and texts, and ignores every mistake. A command calls this before
 * options_parse() to claim its output files, so that an earlier run's report does not
 * survive a mistyped option and pass for this run's. The caller frees the words.
 */
struct arguments options_peek(int argc, char **argv)
{
	struct arguments found = { checked(calloc(argc, sizeof(*argv))) };
	enum program_position program = current_command->program;
	int end = program == PROGRAM_NONE ? argc : end_of_options(argc, argv);
	struct parser parser;
	int result;

	/* Without a "--", the first word that is not an option starts the program. */
	parser_init(&parser, program == PROGRAM_AFTER_OPTIONS && end == argc ? "+" : "-");
	while ((result = parser_next(&parser, end, argv)) != -1)
		if (parser.option)
			option_store_unchecked(parser.option);
		else if (result == 'h')
			found.wants_help = true;
		else if (result == 1)
			found.words[found.count++] = optarg;
	while (program == PROGRAM_NONE && optind < argc)
		found.words[found.count++] = argv[optind++];
	return found;
}

void help_print_row(const char *term, int column, const char *text)
{
	int at = printf("  %s", term);

	if (*text && at + 2 > column) {
		putchar('\n');
		at = 0;
	}
	while (*text) {
		int len = (int)strcspn(text, " ");

		if (at > column && at + 1 + len > HELP_WIDTH) {
			putchar('\n');
			at = 0;
		}
		at += printf("%*s%.*s", max(column - at, 1), "", len, text);
		text += len + strspn(text + len, " ");
	}
	putchar('\n');
}

static const char *option_term(const struct cli_option *option)
{
	return temp_format("%s--%s%s%s", option->letter ? temp_format("-%c, ", option->letter) : "",
			   option->name, option->argument ? " " : "", option->argument ?: "");
}

void show_help(void)
{
	const struct command *command = current_command;
	int widest = 0;

	fputs(command->help, stdout);
	for_each_option(option, command)
		widest = max(widest, (int)strlen(option_term(option)));
	for_each_option(option, command) {
		if (option->heading || option == command->options)
			printf("\n%s:\n", option->heading ?: "Options");
		help_print_row(option_term(option), widest + 4, option->help);
	}
	if (command->print_more_help)
		command->print_more_help();
	if (command->help_end)
		printf("\n%s", command->help_end);
	exit(0);
}
