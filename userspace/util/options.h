/* SPDX-License-Identifier: GPL-2.0 */
/* A command's options are one table, which drives parsing, --help and shell completion. */
#ifndef RF_UTIL_OPTIONS_H
#define RF_UTIL_OPTIONS_H

#include "cli.h"

/* A row with no name ends the table. An option that is not given leaves its variable unchanged. */
struct cli_option {
	const char *name;		/* without the leading "--" */
	char letter;			/* of the short form, or 0 */
	const char *argument;		/* such as "TIME"; NULL if the option takes no value */
	const char *help;		/* one line of any length; --help wraps it */

	/* Each of these that is set receives the option. */
	bool *flag;			/* It becomes true, also if the option takes a value. */
	const char **text;
	u64 *number;			/* from @min to @max, or to U32_MAX if @max is 0 */
	u64 *time;			/* in nanoseconds, above zero and at least @min */
	void (*parse)(const struct cli_option *option, char *value);
	u64 min, max;

	const char *const *only;	/* the subcommands that accept it; NULL means all */
	const char *heading;		/* If set, the row starts a group in --help. */
	bool yields_prefix;		/* The row above wins a shared abbreviation. */
};

struct arguments {
	char **words;		/* the arguments that are not options */
	int count;
	char **program;		/* NULL-terminated; NULL if the user gave no program and no "--" */
	bool wants_help;	/* from options_peek() only */
};

struct arguments options_parse(int argc, char **argv);
struct arguments options_peek(int argc, char **argv);
u64 parse_number_argument(const char *option, const char *text, u64 min, u64 max);
bool option_is_accepted(const struct cli_option *option, const struct command *subcommand);

#define for_each_option(option, command) \
	for (const struct cli_option *(option) = (command)->options; \
	     (option) && (option)->name; (option)++)

#endif
