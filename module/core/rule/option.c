// SPDX-License-Identifier: GPL-2.0
/* The words that qualify an action. */
#include "core/hold.h"
#include "rule.h"

/* Well inside the half of the PSN space that counts as ahead. */
#define PSN_SKEW_MAX (RF_PSN_MASK / 4)
#define BUFFER_MAX BIT(30)

enum option_form { NUMBER, TIME, RNR_TIMER, SKEW, ERRNO, FLAG, BYTES, PERCENT };

static const struct option_info {
	const char *name;
	enum rf_action action;
	enum option_form form;
	u32 planes;
	u32 most;
	u32 least;
} option_table[RF_OPT_COUNT] = {
	[RF_OPT_JITTER] = { "jitter", RF_ACT_DELAY, TIME, RF_WIRE | RF_VERBS },
	[RF_OPT_TIMER] = { "timer", RF_ACT_RNR, RNR_TIMER, RF_WIRE },
	[RF_OPT_HOLD] = { "hold", RF_ACT_RNR, TIME, RF_VERBS },
	[RF_OPT_BY] = { "by", RF_ACT_CORRUPT_PSN, SKEW, RF_WIRE | RF_VERBS },
	[RF_OPT_KEEP_ICRC] = { "keep_icrc", RF_ACT_CORRUPT_PAYLOAD, FLAG, RF_WIRE },
	[RF_OPT_WITHIN] = { "within", RF_ACT_REORDER, TIME, RF_WIRE },
	[RF_OPT_DISCARD] = { "discard", RF_ACT_PAUSE, FLAG, RF_WIRE },
	[RF_OPT_BUFFER] = { "buffer", RF_ACT_RATE, BYTES, RF_WIRE },
	[RF_OPT_ECN] = { "ecn", RF_ACT_RATE, PERCENT, RF_WIRE },
	[RF_OPT_MARK] = { "mark", RF_ACT_RATE, PERCENT, RF_WIRE },
	[RF_OPT_ERRNO] = { "errno", RF_ACT_FAIL, ERRNO, RF_VERBS },
	[RF_OPT_ALLOC] = { "alloc", RF_ACT_FAIL, NUMBER, RF_VERBS, 1000000, 1 },
	[RF_OPT_TIMEOUT] = { "timeout", RF_ACT_SET, NUMBER, RF_VERBS, 31 },
	[RF_OPT_RETRY_CNT] = { "retry_cnt", RF_ACT_SET, NUMBER, RF_VERBS, 7 },
	[RF_OPT_RNR_RETRY] = { "rnr_retry", RF_ACT_SET, NUMBER, RF_VERBS, 7 },
	[RF_OPT_MIN_RNR_TIMER] = { "min_rnr_timer", RF_ACT_SET, RNR_TIMER, RF_VERBS },
	[RF_OPT_MAX_RD_ATOMIC] = { "max_rd_atomic", RF_ACT_SET, NUMBER, RF_VERBS, 255 },
};

const struct rf_names rf_option_names = RF_NAMES_INIT(option_table);

/* 10 us, 20 us, 30 us, then doubling every second code; 0 comes after 31. */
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
	/* People write 655ms for 655.36ms. */
	if (best * 100 <= ns)
		return true;
	rf_scan_fail(scan, "is not a time that an RNR timer can have; the nearest is code %llu,",
		     *code);
	text = rf_error_text(scan->error);
	rf_text_time(&text, rf_rnr_timer_ns(*code));
	return false;
}

bool rf_scan_hold_time(struct rf_scan *scan, u64 *ns)
{
	return rf_scan_value(scan, "a time, such as 5ms") && rf_scan_time(scan, RF_HOLD_MAX_NS, ns);
}

/* The keyword has just been read. */
bool rf_option_parse(struct rf_scan *scan, struct rf_rule *rule, enum rf_option option)
{
	const struct option_info *info = &option_table[option];
	bool parsed = false, negative = false;
	u64 value = 0;
	u32 index = 0;

	if (rf_option_given(rule, option))
		return rf_scan_fail(scan, "is given twice");
	rule->options_given |= BIT(option);
	rule->option_word[option] = scan->word;

	switch (info->form) {
	case NUMBER:
		parsed = rf_scan_value(scan, "a number") &&
			 rf_scan_number(scan, info->least, info->most, &value);
		break;
	case TIME:
		parsed = rf_scan_hold_time(scan, &value);
		break;
	case RNR_TIMER:
		parsed = rf_scan_value(scan, "a code from 0 to 31, or its time, such as 0.64ms") &&
			 parse_rnr_timer(scan, &value);
		break;
	case ERRNO:
		parsed = rf_scan_value(scan, "a name, such as ENOMEM") &&
			 rf_scan_symbol(scan, rf_errno_names, &index);
		value = index;
		break;
	case FLAG:
		return true;
	case BYTES:
		parsed = rf_scan_value(scan, "a size, such as 64kb") &&
			 rf_scan_bytes(scan, BUFFER_MAX, &value);
		break;
	case PERCENT:
		parsed = rf_scan_value(scan, "a percentage, such as 20%") &&
			 rf_scan_percent(scan, false, &index);
		value = index;
		break;
	case SKEW:
		if (!rf_scan_value(scan, "a number of PSNs"))
			return false;
		negative = !rf_scan_prefix(scan, '+') && rf_scan_prefix(scan, '-');
		parsed = rf_scan_number(scan, 1, PSN_SKEW_MAX, &value);
		break;
	}
	rule->option[option] = negative ? -(s64)value : (s64)value;
	return parsed;
}

u32 rf_option_planes(enum rf_option option)
{
	return option_table[option].planes;
}

bool rf_options_check(const struct rf_rule *rule, struct rf_error *error)
{
	int i;

	for (i = 0; i < RF_OPT_COUNT; i++)
		if (rf_option_given(rule, i) && option_table[i].action != rule->action)
			return rf_fail(error, rule->option_word[i],
				       "'%s' goes with '%s', not with '%s'", option_table[i].name,
				       rf_actions[option_table[i].action].name,
				       rf_actions[rule->action].name);
	return true;
}

void rf_options_print(struct rf_text *text, const struct rf_rule *rule)
{
	int i;

	for (i = 0; i < RF_OPT_COUNT; i++) {
		if (!rf_option_given(rule, i))
			continue;
		rf_text_word(text, "%s", option_table[i].name);
		if (option_table[i].form == TIME)
			rf_text_time(text, rule->option[i]);
		else if (option_table[i].form == ERRNO)
			rf_text_word(text, "%s", rf_name(rf_errno_names, rule->option[i]));
		else if (option_table[i].form == PERCENT)
			rf_text_percent(text, rule->option[i]);
		else if (option_table[i].form != FLAG)
			rf_text_word(text, "%lld", rule->option[i]);
	}
}
