// SPDX-License-Identifier: GPL-2.0
#include "output.h"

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

/* Return: the local time of day, in a buffer that the next call overwrites. */
const char *clock_text(u64 ns)
{
	static char text[32];
	time_t seconds = (time_t)(ns / NSEC_PER_SEC);
	struct tm local;
	size_t len = strftime(text, sizeof(text), "%T", localtime_r(&seconds, &local));

	snprintf(text + len, sizeof(text) - len, ".%06llu", ns % NSEC_PER_SEC / NSEC_PER_USEC);
	return text;
}

/* The table frees @cell. */
void table_take(struct table *table, char *cell)
{
	*array_append(table->cells, table->count) = cell;
}

void table_add_column(struct table *table, const char *header)
{
	bool right = *header == '>';

	table->right_aligned |= right << table->columns++;
	table_add(table, "%s", header + right);
}

void table_begin(struct table *table, const char *const *headers)
{
	*table = (struct table){};
	while (*headers)
		table_add_column(table, *headers++);
}

void table_add(struct table *table, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	table_take(table, vformat_string(format, args));
	va_end(args);
}

void table_add_name(struct table *table, const char *untrusted)
{
	table_take(table, escaped(untrusted ?: "-"));
}

/* This also frees the table. */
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

static bool is_control_char(const u8 *c)
{
	return *c < ' ' || *c == 0x7f || (*c == 0xc2 && c[1] < 0xa0);
}

/*
 * Return: a copy in valid UTF-8, with '?' for each character that a terminal would act on or that
 * XML forbids. The caller frees it.
 */
char *printable(const char *untrusted)
{
	char *text = as_utf8(untrusted ?: ""), *to;
	const u8 *from;

	for (from = (u8 *)text, to = text; *from; to++) {
		size_t skip = is_control_char(from) ? 1 + (*from == 0xc2) :
			      *from == 0xef && from[1] == 0xbf && from[2] >= 0xbe ? 3 : 0;

		*to = skip ? '?' : *from;
		from += skip ?: 1;
	}
	*to = '\0';
	return text;
}

void table_add_member(struct table *table, json_object *object, const char *key)
{
	table_take(table, printable(string_member(object, key) ?: "-"));
}

void table_print_members(FILE *stream, json_object *array, const char *const *headers,
			 const char *const *keys)
{
	struct table table;
	size_t key;

	table_begin(&table, headers);
	for_each_element(element, i, array)
		for (key = 0; headers[key]; key++)
			table_add_member(&table, element, keys[key]);
	table_print(&table, stream);
}
