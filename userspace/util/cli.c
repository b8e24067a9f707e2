// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>

#include "cli.h"

bool json_output;
const struct command *current_command, *current_subcommand;

/* Messages quote what users typed, so control characters are escaped for the terminal. */
static void print_clean(const char *text)
{
	for (; *text; text++)
		if ((iscntrl((u8)*text) && *text != '\n') || (u8)*text >= 0x80)
			fprintf(stderr, "\\x%02x", (u8)*text);
		else
			fputc(*text, stderr);
}

static __printf(1, 0) void report(const char *format, va_list args)
{
	char text[2 * RF_LINE_MAX];

	vsnprintf(text, sizeof(text), format, args);
	fflush(stdout);
	fputs("rdmafault: ", stderr);
	print_clean(text);
	fputc('\n', stderr);
}

static noreturn void leave(enum status status)
{
	exit(current_command && current_command->returns_its_status ? STATUS_OWN : status);
}

void warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(format, args);
	va_end(args);
}

void die(enum status status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(format, args);
	va_end(args);
	leave(status);
}

void die_usage(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(format, args);
	va_end(args);
	fprintf(stderr, "See 'rdmafault %s%s--help'.\n",
		current_command ? current_command->name : "", current_command ? " " : "");
	leave(STATUS_USAGE);
}

/* For what getopt_long() returns with an option string that starts with ':'. */
void die_bad_option(int result, char **argv)
{
	if (result == ':')
		die_usage("%s needs a value", argv[optind - 1]);
	if (optopt)
		die_usage("there is no option -%c", optopt);
	die_usage("there is no option %s", argv[optind - 1]);
}

/* Prints the line with the offending word underlined. Each byte takes one column. */
void die_at(enum status status, const char *line, const struct rf_error *error)
{
	size_t i;

	warning("%s", error->text);
	if (strlen(line) >= RF_LINE_MAX)
		leave(status);
	fputs("    ", stderr);
	for (i = 0; line[i]; i++)
		fputc(isspace((u8)line[i]) ? ' ' : isprint((u8)line[i]) ? line[i] : '?', stderr);
	fprintf(stderr, "\n    %*s^", error->at.start, "");
	for (i = 1; i < error->at.len; i++)
		fputc('~', stderr);
	fputc('\n', stderr);
	leave(status);
}

void *checked(void *allocated)
{
	if (!allocated)
		die(STATUS_REFUSED, "out of memory");
	return allocated;
}

/* Makes room for one more element after @count. The array doubles at each power of two. */
void *grown(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : checked(reallocarray(array, 2 * count + 1, size));
}

char *vformat_string(const char *format, va_list args)
{
	char *string;

	return checked(vasprintf(&string, format, args) < 0 ? NULL : string);
}

char *format_string(const char *format, ...)
{
	va_list args;
	char *string;

	va_start(args, format);
	string = vformat_string(format, args);
	va_end(args);
	return string;
}

char *escaped(const char *untrusted)
{
	size_t len = strlen(untrusted);
	struct rf_text text = rf_text_in(checked(malloc(4 * len + 1)), 4 * len + 1);

	rf_text_escaped(&text, untrusted, len);
	return text.buf;
}

char *upper_case(char *text)
{
	char *c;

	for (c = text; *c; c++)
		*c = (char)toupper((u8)*c);
	return text;
}

/* Return: one line. A rule may be one argument or many, and may contain line breaks. */
char *join_words(int count, char **words)
{
	char *line, *newline;
	size_t size;
	FILE *stream = checked(open_memstream(&line, &size));
	int i;

	for (i = 0; i < count; i++)
		fprintf(stream, "%s%s", i ? " " : "", words[i]);
	fclose(stream);
	while ((newline = strpbrk(line, "\r\n")))
		*newline = ' ';
	return line;
}

/* @table ends with an empty entry. Its first is the default. */
int run_subcommand(const struct command *table, int argc, char **argv)
{
	char names[128];
	struct rf_text text = rf_text_in(names, sizeof(names));

	current_subcommand = table;
	if (argc < 2)
		return table->run(argc, argv);
	for (; table->name; table++) {
		current_subcommand = table;
		if (!strcasecmp(argv[1], table->name))
			return table->run(argc - 1, argv + 1);
		rf_text_add(&text, "%s%s", text.len ? ", " : "", table->name);
	}
	die_usage("'%s' has no subcommand '%s'; use one of: %s", argv[0], argv[1], names);
}

/* Return: the index of the first "--", or @argc. */
int end_of_options(int argc, char **argv)
{
	int end = 1;

	while (end < argc && strcmp(argv[end], "--") != 0)
		end++;
	return end;
}

void expect_no_arguments(int argc, char **argv)
{
	if (argc > 1)
		die_usage("'%s' is one argument too many", argv[1]);
}

static struct rf_scan scan_argument(const char *text, struct rf_error *error)
{
	size_t len = strnlen(text, RF_LINE_MAX);

	return (struct rf_scan){ .line = text, .len = len, .word.len = len, .error = error };
}

u64 parse_time_argument(const char *option, const char *text)
{
	struct rf_error error;
	struct rf_scan scan = scan_argument(text, &error);
	u64 ns;

	if (!rf_scan_time(&scan, 24ULL * 3600 * NSEC_PER_SEC, &ns))
		die_usage("%s: %s", option, error.text);
	if (!ns)
		die_usage("%s must be more than zero", option);
	return ns;
}

u64 parse_number_argument(const char *option, const char *text, u64 min, u64 max)
{
	struct rf_error error;
	struct rf_scan scan = scan_argument(text, &error);
	u64 count;

	if (!rf_scan_number(&scan, min, max, &count))
		die_usage("%s: %s", option, error.text);
	return count;
}

u64 parse_count_argument(const char *option, const char *text, u64 least)
{
	return parse_number_argument(option, text, least, U32_MAX);
}
