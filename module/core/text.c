// SPDX-License-Identifier: GPL-2.0
#include "text.h"

const struct rf_unit rf_time_units[] = {
	{ "h", 3600ULL * NSEC_PER_SEC },
	{ "m", 60ULL * NSEC_PER_SEC },
	{ "s", NSEC_PER_SEC },
	{ "ms", NSEC_PER_MSEC },
	{ "us", NSEC_PER_USEC },
	{}
};

const struct rf_unit rf_rate_units[] = {
	{ "gbit", 1000000000 }, { "mbit", 1000000 }, { "kbit", 1000 }, {}
};

void rf_text_vadd(struct rf_text *text, const char *format, va_list args)
{
	size_t wanted = vsnprintf(text->buf + text->len, text->size - text->len, format, args);

	text->len = min(text->len + wanted, text->size - 1);
}

void rf_text_add(struct rf_text *text, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	rf_text_vadd(text, format, args);
	va_end(args);
}

/* Adds a space first, unless the text is empty. */
void rf_text_word(struct rf_text *text, const char *format, ...)
{
	va_list args;

	if (text->len)
		rf_text_add(text, " ");
	va_start(args, format);
	rf_text_vadd(text, format, args);
	va_end(args);
}

/* Adds a name that a user chose, as one word that is safe on a terminal and valid in a rule. */
void rf_text_escaped(struct rf_text *text, const char *bytes, size_t len)
{
	size_t i;

	for (i = 0; i < len; i++) {
		u8 c = bytes[i];

		if (c <= ' ' || c > '~' || strchr(",#\\\"'", c))
			rf_text_add(text, "\\x%02x", c);
		else
			rf_text_add(text, "%c", c);
	}
}

/* Adds @value / @scale exactly. @scale is a power of ten. */
static void add_decimal(struct rf_text *text, u64 value, u64 scale)
{
	rf_text_word(text, "%llu", div64_u64_rem(value, scale, &value));
	if (value)
		rf_text_add(text, ".");
	while (value)
		rf_text_add(text, "%llu", div64_u64_rem(value * 10, scale, &value));
}

void rf_text_time(struct rf_text *text, u64 ns)
{
	const struct rf_unit *unit = rf_time_units;
	u64 rest;

	/* Use the largest unit that fits, but minutes and hours only for a whole number. */
	for (; unit[1].name; unit++) {
		u64 whole = div64_u64_rem(ns, unit->scale, &rest);

		if (whole && !rest) {
			rf_text_word(text, "%llu%s", whole, unit->name);
			return;
		}
		if (whole && unit->scale <= NSEC_PER_SEC)
			break;
	}
	add_decimal(text, ns, unit->scale);
	rf_text_add(text, "%s", unit->name);
}

void rf_text_rate(struct rf_text *text, u64 bits_per_second)
{
	const struct rf_unit *unit = rf_rate_units;

	while (unit[1].name && bits_per_second < unit->scale)
		unit++;
	add_decimal(text, bits_per_second, unit->scale);
	rf_text_add(text, "%s", unit->name);
}

void rf_text_percent(struct rf_text *text, u32 ppb)
{
	add_decimal(text, ppb, RF_CERTAIN / 100);
	rf_text_add(text, "%%");
}
