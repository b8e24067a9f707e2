// SPDX-License-Identifier: GPL-2.0
#include <locale.h>
#include <sys/utsname.h>
#include <time.h>
#include <wchar.h>

#include "output.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define UNICODE_MAX 0x10ffff

/* Takes over @cell. */
void table_take(struct table *table, char *cell)
{
	table->cells = grown(table->cells, table->count, sizeof(*table->cells));
	table->cells[table->count++] = cell;
}

void table_begin(struct table *table, const char *const *headers)
{
	*table = (struct table){};
	for (; *headers; headers++) {
		bool right = **headers == '>';

		table->right_aligned |= right << table->columns++;
		table_add(table, "%s", *headers + right);
	}
}

void table_add(struct table *table, const char *format, ...)
{
	va_list args;
	char *cell;
	int len;

	va_start(args, format);
	len = vasprintf(&cell, format, args);
	va_end(args);
	table_take(table, checked(len < 0 ? NULL : cell));
}

void table_add_name(struct table *table, const char *untrusted)
{
	table_take(table, escaped(untrusted ?: "-"));
}

char *format_duration(u64 ns)
{
	if (!ns)
		return format_string("0");
	if (ns < NSEC_PER_MSEC)
		return format_string("%.0fus", (double)ns / NSEC_PER_USEC);
	if (ns < NSEC_PER_SEC)
		return format_string("%.1fms", (double)ns / NSEC_PER_MSEC);
	return format_string("%.2fs", (double)ns / NSEC_PER_SEC);
}

void table_add_duration(struct table *table, u64 ns)
{
	table_take(table, format_duration(ns));
}

/* Frees the table too. */
void table_print(struct table *table, FILE *stream)
{
	size_t widths[TABLE_COLUMNS_MAX] = {}, i;

	for (i = 0; i < table->count; i++)
		widths[i % table->columns] =
			max(widths[i % table->columns], strlen(table->cells[i]));
	for (i = 0; i < table->count; i++) {
		size_t column = i % table->columns;
		bool last = column == table->columns - 1;
		int width = (int)widths[column];

		if (!(table->right_aligned & BIT(column)))
			width = last ? 0 : -width;
		fprintf(stream, "%*s%s", width, table->cells[i], last ? "\n" : "  ");
		free(table->cells[i]);
	}
	free(table->cells);
}

/* JSON must be UTF-8. A process's name need not be, and the kernel may cut it in a character. */
static char *as_utf8(const char *bytes)
{
	static locale_t utf8;
	char *text = checked(malloc(strlen(bytes) * strlen(REPLACEMENT_CHARACTER) + 1));
	char *end = text;
	locale_t previous;

	utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	previous = uselocale(utf8);
	while (*bytes) {
		wchar_t character;
		size_t len = mbrtowc(&character, bytes, strnlen(bytes, 4), &(mbstate_t){});

		if (len > 4 || character > UNICODE_MAX) {
			end = stpcpy(end, REPLACEMENT_CHARACTER);
			bytes++;
		} else {
			end = mempcpy(end, bytes, len);
			bytes += len;
		}
	}
	*end = '\0';
	uselocale(previous);
	return text;
}

void json_add_string(json_object *object, const char *key, const char *untrusted)
{
	char *text = untrusted ? as_utf8(untrusted) : NULL;

	json_object_object_add(object, key, text ? checked(json_object_new_string(text)) : NULL);
	free(text);
}

void json_add_known(json_object *object, const char *key, bool known, u64 number)
{
	json_object_object_add(object, key, known ? checked(json_object_new_uint64(number)) : NULL);
}

void json_add_number(json_object *object, const char *key, u64 number)
{
	json_add_known(object, key, true, number);
}

/* To three decimals. */
void json_add_decimal(json_object *object, const char *key, double number)
{
	char *text = format_string("%.3f", number);

	json_object_object_add(object, key, checked(json_object_new_double_s(number, text)));
	free(text);
}

void json_add_bool(json_object *object, const char *key, bool value)
{
	json_object_object_add(object, key, checked(json_object_new_boolean(value)));
}

/* Seconds since the epoch, to the microsecond. */
void json_add_time(json_object *object, u64 ns)
{
	char *text = format_string("%llu.%06llu", ns / NSEC_PER_SEC,
				   ns % NSEC_PER_SEC / NSEC_PER_USEC);

	json_object_object_add(object, "time",
			       checked(json_object_new_double_s((double)ns / NSEC_PER_SEC, text)));
	free(text);
}

void json_add_host(json_object *object)
{
	struct utsname names;

	json_add_string(object, "host", uname(&names) ? NULL : names.nodename);
}

static void json_print(json_object *object)
{
	fputs(json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE), stdout);
	json_object_put(object);
}

void json_print_line(json_object *object)
{
	json_print(object);
	putchar('\n');
}

/* An array is printed as it is made: it may have hundreds of thousands of QPs. */
void json_print_element(json_object *object, size_t index)
{
	fputs(index ? ",\n " : "[", stdout);
	json_print(object);
}

void json_end_array(size_t count)
{
	puts(count ? "]" : "[]");
}

/* The local time of day, valid until the next call. */
const char *clock_text(u64 ns)
{
	static char text[32];
	time_t seconds = (time_t)(ns / NSEC_PER_SEC);
	struct tm local;
	size_t len = strftime(text, sizeof(text), "%T", localtime_r(&seconds, &local));

	snprintf(text + len, sizeof(text) - len, ".%06llu", ns % NSEC_PER_SEC / NSEC_PER_USEC);
	return text;
}
