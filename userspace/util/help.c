// SPDX-License-Identifier: GPL-2.0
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
