// SPDX-License-Identifier: GPL-2.0
/* This file parses "expect MEASURE [COMPARISON] VALUE [SELECTOR...]". */
#include "parser.h"

#define COMPARISON_BYTES "<>=!"
#define STATUS_MAX 255

static const struct comparison {
	const char *name;
	u32 relations;
} comparisons[] = {
	{ "=", EQUAL }, { "==", EQUAL }, { "!=", BELOW | ABOVE },
	{ "<", BELOW }, { "<=", BELOW | EQUAL }, { "within", BELOW | EQUAL },
	{ ">", ABOVE }, { ">=", ABOVE | EQUAL },
};

/* This works like rf_scan_value(), but splits at a comparison even if no space surrounds it. */
static bool read_token(struct rf_scan *scan, const char *what)
{
	size_t len;

	if (!rf_scan_value(scan, what))
		return false;
	len = strspn(rf_scan_text(scan), COMPARISON_BYTES) ?:
	      strcspn(rf_scan_text(scan), COMPARISON_BYTES);
	scan->word.len = min(scan->word.len, len);
	scan->pos = scan->word.start + scan->word.len;
	return true;
}

static bool parse_bound(struct rf_scan *scan, struct expectation *expectation)
{
	bool is_share = expectation->unit == UNIT_SHARE, is_time = expectation->unit == UNIT_TIME;
	const char *what = is_time ? "a time to compare with, such as: <= 2s" :
			   is_share ? "a percentage to compare with, such as: >= 80%" :
			   "a number to compare with, such as: >= 1";
	u32 share;
	int found;

	if (!read_token(scan, what))
		return false;
	found = rf_scan_find(scan, RF_NAMES(comparisons));
	if (found < 0 && !isdigit((u8)*rf_scan_text(scan)))
		return rf_scan_fail(scan, "is not a comparison; use =, !=, <, <=, >, >= or within");
	expectation->relations = found < 0 ? EQUAL : comparisons[found].relations;
	if (expectation->measure->flags & MEASURE_MAX_ONLY && expectation->relations & ABOVE)
		return rf_scan_fail(scan, "sets no upper limit; write, for example, 'expect %s within 2s'",
				    expectation->measure->name);
	if (is_time && expectation->relations == EQUAL)
		return rf_scan_fail(scan, "asks for an exact time; use <=, >= or within");
	if (is_share && (expectation->relations == EQUAL || rf_scan_is(scan, "within")))
		return rf_scan_fail(scan, "does not say whether the percentage is a minimum or a maximum; write, for example, 'expect %s >= 80%%'",
				    expectation->measure->name);
	if (found >= 0 && !rf_scan_value(scan, what))
		return false;
	if (is_share) {
		if (!rf_scan_percent(scan, false, &share))
			return false;
		expectation->value = share;
		return true;
	}
	if (is_time)
		return rf_scan_time(scan, SCENARIO_TIME_MAX, &expectation->value);
	return rf_scan_number(scan, 0, expectation->unit == UNIT_EXIT_STATUS ? STATUS_MAX :
				       LLONG_MAX, &expectation->value);
}

/* The selectors of the command line are not added, because they choose QPs. */
static bool parse_netdev_filter(struct parser *parser, struct rf_word own,
				struct expectation *expectation)
{
	struct rf_error *error = parser->scan.error;
	struct rf_selection *filter = &expectation->selection;

	snprintf(expectation->filter, RF_LINE_MAX, "%.*s", own.len, parser->scan.line + own.start);
	if (!rf_filter_parse(filter, expectation->filter, own.len, error)) {
		error->at.start += own.start;
		return false;
	}
	return !(filter->selectors & ~(BIT(RF_SEL_LINK) | BIT(RF_SEL_NETDEV))) ||
	       rf_fail(error, own, "PFC is counted for netdevs, not for QPs; select them with 'link' or 'netdev'");
}

/* Expectations with the same selectors share a timing. */
static bool assign_timing(struct parser *parser, struct rf_word own,
			  struct expectation *expectation)
{
	struct scenario *scenario = parser->scenario;
	size_t *selections = scenario->timed_selections, i = 1;

	while (i < scenario->timing_count &&
	       strcmp(scenario->expectations[selections[i]].filter, expectation->filter) != 0)
		i++;
	if (i == SCENARIO_TIMINGS_MAX)
		return rf_fail(parser->scan.error, own,
			       "stall, recovery and throughput can have at most %d different sets of selectors",
			       SCENARIO_TIMINGS_MAX - 1);
	if (i == scenario->timing_count)
		selections[scenario->timing_count++] = scenario->expectation_count;
	expectation->timing = i;
	return true;
}

static bool parse_filter(struct parser *parser, struct expectation *expectation)
{
	u32 flags = expectation->measure->flags;
	struct rf_word own;

	if (!(flags & (MEASURE_SUM | MEASURE_TIMED | MEASURE_OF_NETDEVS)))
		return true;
	own = parser_read_rest(parser);
	if (!own.len)
		return true;
	if (flags & MEASURE_OF_NETDEVS)
		return parse_netdev_filter(parser, own, expectation);
	return parser_add_selectors(parser, own, NULL, expectation->filter) &&
	       rf_filter_parse(&expectation->selection, expectation->filter,
			       strlen(expectation->filter), parser->scan.error) &&
	       (!(flags & MEASURE_TIMED) || assign_timing(parser, own, expectation));
}

bool parse_expectation(struct parser *parser)
{
	struct scenario *scenario = parser->scenario;
	struct expectation *expectation = scenario->expectations + scenario->expectation_count;
	struct rf_scan *scan = &parser->scan, ahead = *scan;
	struct rf_text text;

	if (!parser_check_room(parser, scenario->expectation_count))
		return false;
	memset(expectation, 0, sizeof(*expectation));
	text = rf_text_in(expectation->text, sizeof(expectation->text));
	while (rf_scan_next(&ahead))
		rf_text_word(&text, "%.*s", ahead.word.len, rf_scan_text(&ahead));

	if (!read_token(scan, "a measure and a value, such as: retransmits.timeout >= 1") ||
	    !measure_parse(scan, expectation))
		return false;
	scan->keyword = scan->word;
	if (expectation->measure->flags & MEASURE_OF_RULE &&
	    (!read_token(scan, "a rule's name") || !parser_read_name(parser, expectation->rule)))
		return false;
	expectation->location = parser_locate(parser, scan->word);
	if (!parse_bound(scan, expectation) || !parse_filter(parser, expectation))
		return false;
	scenario->measure_flags |= expectation->measure->flags;
	scenario->expectation_count++;
	return true;
}

/* An expectation may name a rule that a later line adds. */
bool finish_expectations(struct parser *parser)
{
	struct scenario *scenario = parser->scenario;

	for_each_expectation(expectation, scenario) {
		const struct timed_rule *timed = scenario_find_rule(scenario, expectation->rule);

		if (timed)
			expectation->rule_index = timed - scenario->rules;
		else if (*expectation->rule)
			return parser_fail_at(parser, expectation->location,
					      "no rule is named '%s'", expectation->rule);
	}
	return true;
}
