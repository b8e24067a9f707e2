/* SPDX-License-Identifier: GPL-2.0 */
/* How the value after a keyword is written. Actions, options, selectors and triggers share this. */
#ifndef RF_CORE_RULE_SYNTAX_H
#define RF_CORE_RULE_SYNTAX_H

#include "scan.h"

enum rf_syntax_type {
	RF_SYNTAX_NONE,
	RF_SYNTAX_NUMBER,
	RF_SYNTAX_SIGNED,	/* The limits apply to the magnitude. */
	RF_SYNTAX_TIME,		/* The value is in nanoseconds. */
	RF_SYNTAX_PERCENT,	/* The value is in parts per billion. */
	RF_SYNTAX_BYTES,
	RF_SYNTAX_RATE,		/* The value is in bits per second. */
	RF_SYNTAX_RNR_TIMER,	/* The value is the code, but its time may be written. */
	RF_SYNTAX_SYMBOL,	/* The value is an index into @names. */
	/* Only selectors have these two, and selector.c parses them. */
	RF_SYNTAX_ADDRESS,
	RF_SYNTAX_STRING,
};

/* A syntax describes the values that a keyword accepts. */
struct rf_syntax {
	enum rf_syntax_type type;
	const char *what;	/* It ends the error "'KEYWORD' needs ...". NULL is the default. */
	u64 min;
	u64 max;		/* For a string, it limits the length. 0 allows every symbol. */
	struct rf_names names;	/* These are the symbols. */
	const char *prefix;	/* If set, a symbol may start with "IB_" or "IBV_", then this. */
	bool numbered;		/* A number may be written in place of a symbol. */
};

/* These initialise a struct rf_syntax in a table's row. */
#define RF_NUMBER(low, high, ...) { RF_SYNTAX_NUMBER, .min = low, .max = high, __VA_ARGS__ }
#define RF_TIME(low, high, ...) { RF_SYNTAX_TIME, .min = low, .max = high, __VA_ARGS__ }
#define RF_SYMBOL(array, ...) { RF_SYNTAX_SYMBOL, .names = RF_NAMES_INIT(array), __VA_ARGS__ }

struct rf_names rf_syntax_names(const struct rf_syntax *syntax);
bool rf_syntax_parse(struct rf_scan *scan, const struct rf_syntax *syntax, u64 *value);
void rf_syntax_print(struct rf_text *text, const struct rf_syntax *syntax, u64 value);
u64 rf_rnr_timer_ns(u32 code);

#endif
