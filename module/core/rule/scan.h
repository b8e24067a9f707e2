/* SPDX-License-Identifier: GPL-2.0 */
/* The scanner reads the words of a rule and their values. Its errors point at a word. */
#ifndef RF_CORE_RULE_SCAN_H
#define RF_CORE_RULE_SCAN_H

#include "core/text.h"

/* This limits a rule both as it is written and as it is printed. */
#define RF_LINE_MAX 2048

/* A word is a range of bytes in the line. */
struct rf_word {
	u16 start;
	u16 len;
};

struct rf_error {
	struct rf_word at;
	char text[512];
};

struct rf_scan {
	const char *line;
	size_t len;
	size_t pos;
	struct rf_word word;	/* This is the last word read. */
	struct rf_word keyword;	/* This word began the current clause. */
	struct rf_error *error;
};

/* This views an array of names, or of structures that start with one. NULL names are skipped. */
struct rf_names {
	const void *table;
	size_t stride;
	size_t count;
};

#define RF_NAMES_INIT(array) { array, sizeof((array)[0]), ARRAY_SIZE(array) }
#define RF_NAMES(array) ((struct rf_names)RF_NAMES_INIT(array))

static inline const char *rf_name(struct rf_names names, size_t index)
{
	return *(const char *const *)((const char *)names.table + index * names.stride);
}

/* The functions that return bool return false after they have set the error. */
__printf(3, 4) bool rf_fail(struct rf_error *error, struct rf_word at, const char *format, ...);
__printf(2, 3) bool rf_scan_fail(struct rf_scan *scan, const char *format, ...);
bool rf_fail_list(struct rf_error *error, struct rf_names names);

bool rf_scan_start(struct rf_scan *scan, const char *line, size_t len, struct rf_error *error);
bool rf_scan_value(struct rf_scan *scan, const char *what);
bool rf_scan_symbol(struct rf_scan *scan, struct rf_names names, u32 *index);
bool rf_scan_number(struct rf_scan *scan, u64 low, u64 high, u64 *number);
bool rf_scan_time(struct rf_scan *scan, u64 limit, u64 *ns);
bool rf_scan_rate(struct rf_scan *scan, u64 *bits_per_second);
bool rf_scan_bytes(struct rf_scan *scan, u64 limit, u64 *bytes);
bool rf_scan_percent(struct rf_scan *scan, bool sign_optional, u32 *ppb);

/* These set no error. */
struct rf_text rf_error_text(struct rf_error *error);
void rf_names_list(struct rf_text *text, struct rf_names names);
bool rf_scan_next(struct rf_scan *scan);
bool rf_scan_is(const struct rf_scan *scan, const char *name);
bool rf_scan_accept(struct rf_scan *scan, const char *name);
bool rf_scan_digit_follows(const struct rf_scan *scan);
bool rf_scan_prefix(struct rf_scan *scan, char c);
bool rf_scan_split(struct rf_scan *scan, char separator, struct rf_word *rest);
int rf_scan_find(const struct rf_scan *scan, struct rf_names names);
void rf_scan_closest(const struct rf_scan *scan, struct rf_names names, const char **best,
		     u32 *distance);

static inline const char *rf_scan_text(const struct rf_scan *scan)
{
	return scan->line + scan->word.start;
}

static inline int rf_hex_digit(char c)
{
	if (!isxdigit((u8)c))
		return -1;
	return c <= '9' ? c - '0' : (c | 0x20) - 'a' + 10;
}

#endif
