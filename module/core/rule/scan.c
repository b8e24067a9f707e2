// SPDX-License-Identifier: GPL-2.0
#include "scan.h"

#define QUOTED_MAX 40
#define SPELLING_MAX 24

/* Return: a text through which the caller can append to the message. */
struct rf_text rf_error_text(struct rf_error *error)
{
	return (struct rf_text){ error->text, sizeof(error->text), strlen(error->text) };
}

bool rf_fail(struct rf_error *error, struct rf_word at, const char *format, ...)
{
	struct rf_text text = rf_text_in(error->text, sizeof(error->text));
	va_list args;

	error->at = at;
	va_start(args, format);
	rf_text_vadd(&text, format, args);
	va_end(args);
	return false;
}

/* The error points at the last word read, and the message starts with that word. */
bool rf_scan_fail(struct rf_scan *scan, const char *format, ...)
{
	struct rf_text text = rf_text_in(scan->error->text, sizeof(scan->error->text));
	size_t i;
	va_list args;

	scan->error->at = scan->word;
	rf_text_add(&text, "'");
	for (i = 0; i < scan->word.len && i < QUOTED_MAX; i++) {
		u8 c = rf_scan_text(scan)[i];

		if (c < ' ' || c > '~')
			rf_text_add(&text, "\\x%02x", c);
		else
			rf_text_add(&text, "%c", c);
	}
	rf_text_add(&text, "%s' ", i < scan->word.len ? "..." : "");
	va_start(args, format);
	rf_text_vadd(&text, format, args);
	va_end(args);
	return false;
}

void rf_names_list(struct rf_text *text, struct rf_names names)
{
	const char *separator = "";
	size_t i;

	for (i = 0; i < names.count; i++) {
		if (!rf_name(names, i))
			continue;
		rf_text_add(text, "%s%s", separator, rf_name(names, i));
		separator = ", ";
	}
}

/* Ends the message with a list of @names. */
bool rf_fail_list(struct rf_error *error, struct rf_names names)
{
	struct rf_text text = rf_error_text(error);

	rf_names_list(&text, names);
	return false;
}

bool rf_scan_start(struct rf_scan *scan, const char *line, size_t len, struct rf_error *error)
{
	*scan = (struct rf_scan){ .line = line, .len = len, .error = error };
	if (len >= RF_LINE_MAX)
		return rf_fail(error, scan->word, "the line is too long: at most %d bytes",
			       RF_LINE_MAX - 1);
	if (memchr(line, '\0', len))
		return rf_fail(error, scan->word,
			       "the line contains a NUL byte: rules are ASCII or UTF-8 text, not UTF-16");
	return true;
}

/* The kernel's isspace() will not do: it accepts 0xa0, which is part of many UTF-8 characters. */
static bool is_blank(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Reads a word. Return: false at the end of the line or at a comment. */
bool rf_scan_next(struct rf_scan *scan)
{
	while (scan->pos < scan->len && is_blank(scan->line[scan->pos]))
		scan->pos++;
	scan->word.start = scan->pos;
	if (scan->pos < scan->len && scan->line[scan->pos] != '#')
		while (scan->pos < scan->len && !is_blank(scan->line[scan->pos]))
			scan->pos++;
	scan->word.len = scan->pos - scan->word.start;
	return scan->word.len;
}

bool rf_scan_is(const struct rf_scan *scan, const char *name)
{
	return strlen(name) == scan->word.len &&
	       !strncasecmp(rf_scan_text(scan), name, scan->word.len);
}

/* Reads the next word if it is @name. */
bool rf_scan_accept(struct rf_scan *scan, const char *name)
{
	struct rf_scan ahead = *scan;

	if (!rf_scan_next(&ahead) || !rf_scan_is(&ahead, name))
		return false;
	*scan = ahead;
	return true;
}

bool rf_scan_digit_follows(const struct rf_scan *scan)
{
	struct rf_scan ahead = *scan;

	return rf_scan_next(&ahead) && isdigit((u8)*rf_scan_text(&ahead));
}

/* Removes @c from the front of the word, if it is there. */
bool rf_scan_prefix(struct rf_scan *scan, char c)
{
	if (!scan->word.len || *rf_scan_text(scan) != c)
		return false;
	scan->word.start++;
	scan->word.len--;
	return true;
}

/* Ends the word at its first @separator, if it has one; @rest is what follows that. */
bool rf_scan_split(struct rf_scan *scan, char separator, struct rf_word *rest)
{
	const char *found = memchr(rf_scan_text(scan), separator, scan->word.len);
	u16 len;

	if (!found)
		return false;
	len = found - rf_scan_text(scan);
	*rest = (struct rf_word){ scan->word.start + len + 1, scan->word.len - len - 1 };
	scan->word.len = len;
	return true;
}

/* Reads the next word of the clause. @what describes it, for the error if it is missing. */
bool rf_scan_value(struct rf_scan *scan, const char *what)
{
	if (rf_scan_next(scan))
		return true;
	scan->word = scan->keyword;
	return rf_scan_fail(scan, "needs %s", what);
}

int rf_scan_find(const struct rf_scan *scan, struct rf_names names)
{
	size_t i;

	for (i = 0; i < names.count; i++)
		if (rf_name(names, i) && rf_scan_is(scan, rf_name(names, i)))
			return i;
	return -1;
}

/* Counts insertions, deletions, changes and swaps of neighbours, and ignores case. */
static u32 edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
	u8 rows[3][SPELLING_MAX + 1] = {};
	size_t i, j;

	if (a_len > SPELLING_MAX || b_len > SPELLING_MAX)
		return U32_MAX;
	for (i = 0; i <= a_len; i++) {
		const u8 *above = rows[(i + 2) % 3], *second_above = rows[(i + 1) % 3];
		u8 *row = rows[i % 3];

		for (j = 0; j <= b_len; j++) {
			int cost = i + j;

			if (i && j) {
				cost = above[j - 1] + !!strncasecmp(a + i - 1, b + j - 1, 1);
				cost = min(cost, above[j] + 1);
				cost = min(cost, row[j - 1] + 1);
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost = min(cost, second_above[j - 2] + 1);
			row[j] = cost;
		}
	}
	return rows[a_len % 3][b_len];
}

/* Updates @best if the word could be a misspelling of a name nearer than @distance. */
void rf_scan_closest(const struct rf_scan *scan, struct rf_names names, const char **best,
		     u32 *distance)
{
	size_t i;

	for (i = 0; i < names.count; i++) {
		const char *name = rf_name(names, i);
		u32 edits;

		if (!name)
			continue;
		edits = edit_distance(rf_scan_text(scan), scan->word.len, name, strlen(name));
		if (edits < *distance && edits <= (scan->word.len + 1U) / 3) {
			*best = name;
			*distance = edits;
		}
	}
}

bool rf_scan_symbol(struct rf_scan *scan, struct rf_names names, u32 *index)
{
	int found = rf_scan_find(scan, names);
	const char *closest = NULL;
	u32 distance = U32_MAX;
	struct rf_text text;

	if (found >= 0) {
		*index = found;
		return true;
	}
	rf_scan_fail(scan, "is not a value of %.*s", scan->keyword.len,
		     scan->line + scan->keyword.start);
	text = rf_error_text(scan->error);
	rf_scan_closest(scan, names, &closest, &distance);
	if (closest)
		rf_text_add(&text, " (did you mean '%s'?)", closest);
	rf_text_add(&text, "; use one of: ");
	return rf_fail_list(scan->error, names);
}

/* Reads the digits at @pos. On overflow @value is U64_MAX. */
static size_t read_digits(const struct rf_scan *scan, size_t pos, int base, u64 *value)
{
	for (*value = 0; pos < scan->word.len; pos++) {
		int digit = rf_hex_digit(rf_scan_text(scan)[pos]);

		if (digit < 0 || digit >= base)
			break;
		if (__builtin_mul_overflow(*value, (u64)base, value) ||
		    __builtin_add_overflow(*value, (u64)digit, value))
			*value = U64_MAX;
	}
	return pos;
}

bool rf_scan_number(struct rf_scan *scan, u64 low, u64 high, u64 *number)
{
	bool hex = scan->word.len > 2 && !strncasecmp(rf_scan_text(scan), "0x", 2);

	if (!scan->word.len ||
	    read_digits(scan, hex ? 2 : 0, hex ? 16 : 10, number) != scan->word.len)
		return rf_scan_fail(scan, "is not a whole number, such as 17 or 0x11");
	if (*number < low || *number > high)
		return rf_scan_fail(scan, "is out of range: %llu to %llu", low, high);
	return true;
}

/*
 * Reads a decimal number, which may have a fraction, and multiplies it by its unit.
 * Return: false if the word is not of that form, or the result is not a whole number.
 */
static bool read_quantity(const struct rf_scan *scan, const struct rf_unit *unit, u64 *value)
{
	u64 whole, fraction = 0, divisor = 1, rest;
	size_t end = read_digits(scan, 0, 10, &whole);
	struct rf_scan suffix = *scan;

	if (end < scan->word.len && rf_scan_text(scan)[end] == '.') {
		size_t digit = end + 1;

		end = read_digits(scan, digit, 10, &fraction);
		if (end == digit || end - digit > 9)
			return false;
		for (; digit < end; digit++)
			divisor *= 10;
	}
	suffix.word.start += end;
	suffix.word.len -= end;
	while (unit->name && !rf_scan_is(&suffix, unit->name))
		unit++;
	if (!end || !unit->name)
		return false;

	/* The product is computed in two parts so that it cannot overflow. */
	*value = fraction * div64_u64_rem(unit->scale, divisor, &rest);
	*value += div64_u64_rem(fraction * rest, divisor, &rest);
	if (__builtin_mul_overflow(whole, unit->scale, &whole) ||
	    __builtin_add_overflow(*value, whole, value))
		*value = U64_MAX;
	return !rest;
}

bool rf_scan_time(struct rf_scan *scan, u64 limit, u64 *ns)
{
	struct rf_text text;

	if (!read_quantity(scan, rf_time_units, ns))
		return rf_scan_fail(scan, "is not a time: write a number and its unit (us, ms, s, m, h), such as 5ms");
	if (*ns <= limit)
		return true;
	rf_scan_fail(scan, "is too long: at most");
	text = rf_error_text(scan->error);
	rf_text_time(&text, limit);
	return false;
}

bool rf_scan_rate(struct rf_scan *scan, u64 *bits_per_second)
{
	if (!read_quantity(scan, rf_rate_units, bits_per_second))
		return rf_scan_fail(scan, "is not a rate: write a number and its unit (kbit, mbit, gbit), such as 100mbit");
	if (*bits_per_second < 1000 || *bits_per_second > 1000 * rf_rate_units->scale)
		return rf_scan_fail(scan, "is out of range: 1kbit to 1000gbit");
	return true;
}

/* A kb is 1024 bytes, as in tc. */
bool rf_scan_bytes(struct rf_scan *scan, u64 limit, u64 *bytes)
{
	static const struct rf_unit units[] = {
		{ "", 1 }, { "b", 1 }, { "k", 1 << 10 }, { "kb", 1 << 10 }, { "kib", 1 << 10 },
		{ "m", 1 << 20 }, { "mb", 1 << 20 }, { "mib", 1 << 20 }, {}
	};

	if (scan->word.len > 2 && !strncasecmp(rf_scan_text(scan), "0x", 2))
		return rf_scan_number(scan, 1, limit, bytes);
	if (!read_quantity(scan, units, bytes))
		return rf_scan_fail(scan, "is not a size: write a whole number of bytes, kb or mb, such as 64kb");
	if (!*bytes || *bytes > limit)
		return rf_scan_fail(scan, "is out of range: 1 to %llu bytes", limit);
	return true;
}

bool rf_scan_percent(struct rf_scan *scan, bool sign_optional, u32 *ppb)
{
	static const struct rf_unit units[] = {
		{ "", RF_CERTAIN / 100 }, { "%", RF_CERTAIN / 100 }, {}
	};
	u64 value;

	if (!read_quantity(scan, units + !sign_optional, &value))
		return rf_scan_fail(scan, "is not a percentage, such as 0.1%% (up to 7 decimals)");
	if (value > RF_CERTAIN)
		return rf_scan_fail(scan, "is more than 100%%");
	*ppb = value;
	return true;
}
