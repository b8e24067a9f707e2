/* SPDX-License-Identifier: GPL-2.0 */
/* Every command uses these for its description, its errors and its memory. */
#ifndef RF_UTIL_CLI_H
#define RF_UTIL_CLI_H

#include <search.h>
#include <stdlib.h>
#include <stdnoreturn.h>

#include "clock.h"
#include "core/rule/rule.h"

#define DEVICES "/sys/class/infiniband/"

enum status {
	STATUS_USAGE = 1,	/* a wrong call or rule */
	STATUS_REFUSED = 2,	/* the system refuses */
	STATUS_UNMET = 3,	/* an expectation failed */
	STATUS_OWN = 125,	/* any failure of a command that returns another's status */
};

/* Where the user's program stands among a command's arguments. */
enum program_position {
	PROGRAM_NONE,
	PROGRAM_AFTER_OPTIONS,	/* after "--", or from the first word that is not an option */
	PROGRAM_AFTER_DASHES,	/* after "--"; before that, options and words may be mixed */
};

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct command {
	const char *name;
	int (*run)(int argc, char **argv);	/* argv[0] is the name */
	const char *summary;
	const char *help;			/* the usage and the description */
	const struct cli_option *options;
	void (*print_more_help)(void);		/* This prints tables after the options. */
	const char *help_end;			/* the last part, with the examples */
	/* This prints what may follow the arguments in @words, one word to a line. */
	void (*complete)(int count, char **words);
	/* These replace @run. The first is the default, and one with no name ends them. */
	const struct command *subcommands;
	enum program_position program;
	bool returns_its_status;		/* Its own failures then exit with STATUS_OWN. */
};

extern bool json_output;
extern const struct command *current_command, *current_subcommand;

__printf(1, 2) void warning(const char *format, ...);
noreturn __printf(2, 3) void die(enum status status, const char *format, ...);
noreturn __printf(1, 2) void die_usage(const char *format, ...);
noreturn void die_at(enum status status, const char *line, const struct rf_error *error);
noreturn void show_help(void);
/* Prints @term, then @text from @column on, wrapped to the width of a terminal. */
void help_print_row(const char *term, int column, const char *text);

/* These exit if memory runs out. The caller frees what they return. */
void *checked(void *allocated);
void *grown(void *array, size_t count, size_t size);
__printf(1, 2) char *format_string(const char *format, ...);
__printf(1, 0) char *vformat_string(const char *format, va_list args);
char *escaped(const char *untrusted);
char *upper_case(char *text);	/* This converts @text in place, and returns it. */
char *join_words(int count, char **words);

/* This returns @allocated, and frees it 16 calls later. Use it for text that is used at once. */
const char *temp_text(char *allocated);
#define temp_format(...) temp_text(format_string(__VA_ARGS__))
const char *markup_text(const char *text, const char *specials);
const char *shell_word(const char *text);

void expect_no_arguments(int argc, char **argv);
bool sysfs_read(const char *path, char *line, int size);
char *read_text(const char *path, u64 offset);
bool write_text(const char *path, const char *text);
char *path_beside_program(const char *name);

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* This adds an uninitialised element and returns its address. Earlier elements may move. */
#define array_append(array, count) \
	((array) = grown(array, count, sizeof(*(array))), &(array)[(count)++])

/*
 * This declares @item, and points it at each of the first @count elements of @array in turn.
 * With __auto_type, gcc 10 would make @item const if @array is a member of a const structure.
 */
#define array_for_each(item, array, count) \
	for (typeof(typeof((array)[0]) *) item = (array); (item) < (array) + (count); (item)++)
#define array_for_all(item, array) array_for_each(item, array, ARRAY_SIZE(array))

/* This returns the element of a tsearch() tree that equals @key, or adds a copy of @key. */
static inline void *tree_get(void **tree, const void *key, size_t size, comparison_fn_t compare)
{
	void **node = checked(tsearch(key, tree, compare));

	if (*node == key)
		*node = memcpy(checked(malloc(size)), key, size);
	return *node;
}

#endif
