/* SPDX-License-Identifier: GPL-2.0 */
/* A text is built in a buffer of fixed size. It always ends in NUL, and is cut when full. */
#ifndef RF_CORE_TEXT_H
#define RF_CORE_TEXT_H

#include "base.h"

/* Probabilities are in parts per billion. */
#define RF_CERTAIN 1000000000U

struct rf_unit {
	const char *name;
	u64 scale;
};

/* Each list starts with its largest unit, and ends with an empty entry. */
extern const struct rf_unit rf_time_units[], rf_rate_units[];

struct rf_text {
	char *buf;
	size_t size;
	size_t len;
};

/* Return: the length of the UTF-8 byte order mark that a file's text starts with, or 0. */
static inline size_t rf_bom_length(const char *text, size_t len)
{
	return len >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
}

static inline struct rf_text rf_text_in(char *buf, size_t size)
{
	buf[0] = '\0';
	return (struct rf_text){ .buf = buf, .size = size };
}

__printf(2, 0) void rf_text_vadd(struct rf_text *text, const char *format, va_list args);
__printf(2, 3) void rf_text_add(struct rf_text *text, const char *format, ...);
__printf(2, 3) void rf_text_word(struct rf_text *text, const char *format, ...);
void rf_text_escaped(struct rf_text *text, const char *bytes, size_t len);
void rf_text_time(struct rf_text *text, u64 ns);
void rf_text_rate(struct rf_text *text, u64 bits_per_second);
void rf_text_percent(struct rf_text *text, u32 ppb);

#endif
