// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

bool json_output;
const struct command *current_command, *current_subcommand;

/* Messages quote what users typed, so control characters are escaped for the terminal. */
static __printf(1, 0) void report(const char *format, va_list args)
{
	char text[2 * RF_LINE_MAX], *c;

	vsnprintf(text, sizeof(text), format, args);
	fflush(stdout);
	fputs("rdmafault: ", stderr);
	for (c = text; *c; c++)
		if ((iscntrl((u8)*c) && *c != '\n') || (u8)*c >= 0x80)
			fprintf(stderr, "\\x%02x", (u8)*c);
		else
			fputc(*c, stderr);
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

const char *temp_text(char *allocated)
{
	static char *recent[16];
	static size_t next;

	next = (next + 1) % ARRAY_SIZE(recent);
	free(recent[next]);
	recent[next] = allocated;
	return allocated;
}

char *escaped(const char *untrusted)
{
	size_t len = strlen(untrusted);
	struct rf_text text = rf_text_in(checked(malloc(4 * len + 1)), 4 * len + 1);

	rf_text_escaped(&text, untrusted, len);
	return text.buf;
}

/* Each of @specials becomes a character reference. The result comes from temp_text(). */
const char *markup_text(const char *text, const char *specials)
{
	char *markup = checked(calloc(strlen(text) + 1, sizeof("&#127;"))), *end = markup;

	for (; *text; text++)
		end += sprintf(end, strchr(specials, *text) ? "&#%d;" : "%c", *text);
	return temp_text(markup);
}

/* Return: @text as one word on one line for a shell. The result comes from temp_text(). */
const char *shell_word(const char *text)
{
	bool is_plain = *text, has_controls = false;
	char *word = checked(calloc(strlen(text) + 1, sizeof("\\177"))), *end = word;
	const char *c;

	for (c = text; *c; c++) {
		is_plain &= isalnum((u8)*c) || strchr("%+,-./:=@_", *c);
		has_controls |= !isprint((u8)*c);
	}
	end = stpcpy(end, is_plain ? "" : has_controls ? "$'" : "'");
	for (c = text; *c; c++)
		if (has_controls && (!isprint((u8)*c) || strchr("\\'", *c)))
			end += sprintf(end, "\\%03o", (u8)*c);
		else
			end += sprintf(end, *c == '\'' ? "%c\\''" : "%c", *c);
	stpcpy(end, is_plain ? "" : "'");
	return temp_text(word);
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

void expect_no_arguments(int argc, char **argv)
{
	if (argc > 1)
		die_usage("'%s' is one argument too many", argv[1]);
}
