// SPDX-License-Identifier: GPL-2.0
#include "syntax.h"

static const char *const default_what[] = {
	[RF_SYNTAX_NUMBER] = "a number",
	[RF_SYNTAX_SIGNED] = "a number",
	[RF_SYNTAX_TIME] = "a time, such as 5ms",
	[RF_SYNTAX_PERCENT] = "a percentage, such as 1%",
	[RF_SYNTAX_BYTES] = "a size, such as 64kb",
	[RF_SYNTAX_RATE] = "a rate, such as 100mbit",
	[RF_SYNTAX_RNR_TIMER] = "a code from 0 to 31, or its time, such as 0.64ms",
	[RF_SYNTAX_SYMBOL] = "a name",
};

/* Codes 1, 2 and 3 are 10, 20 and 30 us. The time doubles every second code, and 0 follows 31. */
u64 rf_rnr_timer_ns(u32 code)
{
	code = code ?: 32;
	if (code == 1)
		return 10 * NSEC_PER_USEC;
	return (code % 2 ? 15ULL : 10ULL) * NSEC_PER_USEC << code / 2;
}

static bool parse_rnr_timer(struct rf_scan *scan, u64 *code)
{
	char last = rf_scan_text(scan)[scan->word.len - 1] | 0x20;
	u64 ns, best = U64_MAX;
	struct rf_text text;
	u32 i;

	if (last != 's' && !memchr(rf_scan_text(scan), '.', scan->word.len))
		return rf_scan_number(scan, 0, 31, code);
	if (!rf_scan_time(scan, RF_HOLD_MAX_NS, &ns))
		return false;
	for (i = 0; i < 32; i++) {
		u64 distance = max(ns, rf_rnr_timer_ns(i)) - min(ns, rf_rnr_timer_ns(i));

		if (distance < best) {
			best = distance;
			*code = i;
		}
	}
	/* A time within 1% is accepted, because people write 655ms for 655.36ms. */
	if (best * 100 <= ns)
		return true;
	rf_scan_fail(scan, "is not a time that an RNR timer can have; the nearest is code %llu,",
		     *code);
	text = rf_error_text(scan->error);
	rf_text_time(&text, rf_rnr_timer_ns(*code));
	return false;
}

/* Return: the symbols that may be written. The first of them has the value @syntax->min. */
struct rf_names rf_syntax_names(const struct rf_syntax *syntax)
{
	struct rf_names names = syntax->names;

	if (syntax->type != RF_SYNTAX_SYMBOL)
		return names;
	if (syntax->max && syntax->max < names.count)
		names.count = syntax->max + 1;
	names.table = (const char *)names.table + syntax->min * names.stride;
	names.count -= syntax->min;
	return names;
}

static void skip_prefix(struct rf_scan *scan, const char *prefix)
{
	size_t len = strlen(prefix);

	if (scan->word.len > len && !strncasecmp(rf_scan_text(scan), prefix, len)) {
		scan->word.start += len;
		scan->word.len -= len;
	}
}

static bool parse_symbol(struct rf_scan *scan, const struct rf_syntax *syntax, u64 *value)
{
	u32 index;

	if (syntax->numbered && isdigit((u8)*rf_scan_text(scan)))
		return rf_scan_number(scan, syntax->min, syntax->max, value);
	/* People paste constants from the kernel's headers and from those of libibverbs. */
	if (syntax->prefix) {
		skip_prefix(scan, "ib_");
		skip_prefix(scan, "ibv_");
		skip_prefix(scan, syntax->prefix);
	}
	if (!rf_scan_symbol(scan, rf_syntax_names(syntax), &index))
		return false;
	*value = syntax->min + index;
	return true;
}

/* Reads the value that follows the keyword just read. */
bool rf_syntax_parse(struct rf_scan *scan, const struct rf_syntax *syntax, u64 *value)
{
	bool negative;
	u32 ppb;

	if (syntax->type == RF_SYNTAX_NONE)
		return true;
	if (!rf_scan_value(scan, syntax->what ?: default_what[syntax->type]))
		return false;

	switch (syntax->type) {
	case RF_SYNTAX_SIGNED:
		negative = !rf_scan_prefix(scan, '+') && rf_scan_prefix(scan, '-');
		if (!rf_scan_number(scan, syntax->min, syntax->max, value))
			return false;
		*value = negative ? -*value : *value;
		return true;
	case RF_SYNTAX_TIME:
		if (!rf_scan_time(scan, syntax->max, value))
			return false;
		break;
	case RF_SYNTAX_PERCENT:
		if (!rf_scan_percent(scan, false, &ppb))
			return false;
		*value = ppb;
		break;
	case RF_SYNTAX_BYTES:
		return rf_scan_bytes(scan, syntax->max, value);
	case RF_SYNTAX_RATE:
		return rf_scan_rate(scan, value);
	case RF_SYNTAX_RNR_TIMER:
		return parse_rnr_timer(scan, value);
	case RF_SYNTAX_SYMBOL:
		return parse_symbol(scan, syntax, value);
	default:
		return rf_scan_number(scan, syntax->min, syntax->max, value);
	}
	return *value >= syntax->min ||
	       rf_scan_fail(scan, "must be more than zero, or the rule never fires");
}

void rf_syntax_print(struct rf_text *text, const struct rf_syntax *syntax, u64 value)
{
	switch (syntax->type) {
	case RF_SYNTAX_NONE:
		break;
	case RF_SYNTAX_SIGNED:
		rf_text_word(text, "%lld", (s64)value);
		break;
	case RF_SYNTAX_TIME:
		rf_text_time(text, value);
		break;
	case RF_SYNTAX_PERCENT:
		rf_text_percent(text, value);
		break;
	case RF_SYNTAX_RATE:
		rf_text_rate(text, value);
		break;
	case RF_SYNTAX_SYMBOL:
		rf_text_word(text, "%s", rf_name(syntax->names, value));
		break;
	default:
		rf_text_word(text, "%llu", value);
	}
}
