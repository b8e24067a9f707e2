// SPDX-License-Identifier: GPL-2.0
#include "help.h"
#include "options.h"

#define HELP_WIDTH 80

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

static char *option_term(const struct cli_option *option)
{
	char letter[] = { '-', option->letter, ',', ' ', '\0' };

	return format_string("%s--%s%s%s", option->letter ? letter : "", option->name,
			     option->argument ? " " : "", option->argument ?: "");
}

void help_print(const struct command *command)
{
	const struct cli_option *option;
	int widest = 0;
	char *term;

	fputs(command->help, stdout);
	for_each_option(option, command) {
		term = option_term(option);
		widest = max(widest, (int)strlen(term));
		free(term);
	}
	for_each_option(option, command) {
		if (option->heading || option == command->options)
			printf("\n%s:\n", option->heading ?: "Options");
		term = option_term(option);
		help_print_row(term, widest + 4, option->help);
		free(term);
	}
	if (command->print_more_help)
		command->print_more_help();
	if (command->help_end)
		printf("\n%s", command->help_end);
}

void show_help(void)
{
	help_print(current_command);
	exit(0);
}
