// SPDX-License-Identifier: GPL-2.0
/* The statement "expect MEASURE [COMPARISON] VALUE [SELECTOR...]". */
#include "core/rule/names.h"
#include "parser.h"

#define COMPARISON_BYTES "<>=!"
#define STATUS_MAX 255

static const char *const measure_names[MEASURE_COUNTERS] = {
	[MEASURE_STATUS] = "status",
	[MEASURE_RECOVERY] = "recovery",
	[MEASURE_STALL] = "stall",
	[MEASURE_THROUGHPUT] = "throughput",
	[MEASURE_FIRED] = "fired",
	[MEASURE_FAILED_QPS] = "failed_qps",
	[MEASURE_NEW_QPS] = "new_qps",
};

static const struct comparison {
	const char *name;
	u32 relations;
} comparisons[] = {
	{ "=", EQUAL }, { "==", EQUAL }, { "!=", BELOW | ABOVE },
	{ "<", BELOW }, { "<=", BELOW | EQUAL }, { "within", BELOW | EQUAL },
	{ ">", ABOVE }, { ">=", ABOVE | EQUAL },
};

/* As rf_scan_value(), but a comparison is a word even with no blank around it. */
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

/* Its path in the JSON of a QP. */
static void counter_path(char path[SCENARIO_NAME_MAX], const struct rf_counter_name *counter)
{
	snprintf(path, SCENARIO_NAME_MAX, "%s%s%s", counter->group ?: "", counter->group ? "." : "",
		 counter->name);
}

static bool fail_unknown_measure(struct rf_scan *scan)
{
	char paths[__RDMAFAULT_C_COUNT][SCENARIO_NAME_MAX];
	const char *names[__RDMAFAULT_C_COUNT] = {}, *closest = NULL;
	u32 distance = U32_MAX;
	int i;

	for (i = RDMAFAULT_C_PAD + 1; i < __RDMAFAULT_C_COUNT; i++) {
		counter_path(paths[i], &rf_counter_names[i]);
		names[i] = paths[i];
		if (!closest && rf_scan_is(scan, rf_counter_names[i].name)) {
			closest = paths[i];
			distance = 0;
		}
	}
	rf_scan_closest(scan, RF_NAMES(measure_names), &closest, &distance);
	rf_scan_closest(scan, RF_NAMES(names), &closest, &distance);
	if (closest)
		return rf_scan_fail(scan, "is not something to expect; did you mean '%s'?",
				    closest);
	return rf_scan_fail(scan, "is not something to expect; use status, recovery, stall, throughput, fired, failed_qps, new_qps, or a counter such as retransmits.timeout");
}

static bool parse_measure(struct rf_scan *scan, struct expectation *expectation)
{
	int found = rf_scan_find(scan, RF_NAMES(measure_names)), i;
	char path[SCENARIO_NAME_MAX];

	expectation->measure = found < 0 ? MEASURE_COUNTERS : found;
	/* A group's members are neighbours. */
	for (i = __RDMAFAULT_C_COUNT - 1; found < 0 && i > RDMAFAULT_C_PAD; i--) {
		const struct rf_counter_name *counter = &rf_counter_names[i];

		counter_path(path, counter);
		if (rf_scan_is(scan, path) ||
		    (counter->group && rf_scan_is(scan, counter->group))) {
			expectation->first_counter = i;
			expectation->counter_count++;
		}
	}
	expectation->is_time = expectation->measure == MEASURE_RECOVERY ||
			       expectation->measure == MEASURE_STALL ||
			       expectation->first_counter == RDMAFAULT_C_RECOVERY_NS;
	return found >= 0 || expectation->counter_count || fail_unknown_measure(scan);
}

static bool parse_bound(struct rf_scan *scan, struct expectation *expectation)
{
	bool is_share = expectation->measure == MEASURE_THROUGHPUT;
	const char *what = expectation->is_time ? "a time to compare with, such as: <= 2s" :
			   is_share ? "a share to compare with, such as: >= 80%" :
			   "a number to compare with, such as: >= 1";
	u32 share;
	int found;

	if (!read_token(scan, what))
		return false;
	found = rf_scan_find(scan, RF_NAMES(comparisons));
	if (found < 0 && !isdigit((u8)*rf_scan_text(scan)))
		return rf_scan_fail(scan, "is not a comparison; use =, !=, <, <=, >, >= or within");
	expectation->relations = found < 0 ? EQUAL : comparisons[found].relations;
	if (expectation->measure == MEASURE_RECOVERY && expectation->relations & ABOVE)
		return rf_scan_fail(scan, "sets no limit; write, say, 'expect recovery within 2s'");
	if (expectation->is_time && expectation->relations == EQUAL)
		return rf_scan_fail(scan, "asks for an exact time; use <=, >= or within");
	if (is_share && (expectation->relations == EQUAL || rf_scan_is(scan, "within")))
		return rf_scan_fail(scan, "does not say on which side the throughput must lie; write, say, 'expect throughput >= 80%%'");
	if (found >= 0 && !rf_scan_value(scan, what))
		return false;
	if (is_share) {
		if (!rf_scan_percent(scan, false, &share))
			return false;
		expectation->value = share;
		return true;
	}
	if (expectation->is_time)
		return rf_scan_time(scan, SCENARIO_TIME_MAX, &expectation->value);
	return rf_scan_number(scan, 0, expectation->measure == MEASURE_STATUS ? STATUS_MAX :
				       LLONG_MAX, &expectation->value);
}

static bool parse_filter(struct parser *parser, struct expectation *expectation)
{
	struct rf_word own = parser_read_rest(parser);
	struct rf_error *error = parser->scan.error;
	struct rf_selection filter;

	if (!own.len)
		return true;
	if (!rf_filter_parse(&filter, parser->scan.line + own.start, own.len, error)) {
		error->at.start += own.start;
		return false;
	}
	if (!parser_add_selectors(parser, own, &filter, expectation->filter))
		return false;
	return rf_filter_parse(&filter, expectation->filter, strlen(expectation->filter), error) ||
	       parser_fail_with_selectors(parser, own, expectation->filter);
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

	if (!read_token(scan, "something to expect, such as: retransmits.timeout >= 1") ||
	    !parse_measure(scan, expectation))
		return false;
	scan->keyword = scan->word;
	if (expectation->measure == MEASURE_FIRED &&
	    (!read_token(scan, "a rule's name") || !parser_read_name(parser, expectation->rule)))
		return false;
	expectation->location = parser_locate(parser, scan->word);
	if (!parse_bound(scan, expectation) ||
	    (measure_is_over_qps(expectation->measure) && !parse_filter(parser, expectation)))
		return false;
	scenario->expectation_count++;
	return true;
}

bool finish_expectations(struct parser *parser)
{
	const struct scenario *scenario = parser->scenario;
	size_t i;

	for (i = 0; i < scenario->expectation_count; i++) {
		const struct expectation *expectation = &scenario->expectations[i];

		if (*expectation->rule && !scenario_find_rule(scenario, expectation->rule))
			return parser_fail_at(parser, expectation->location, "no rule is named '%s'",
					      expectation->rule);
	}
	return true;
}

bool scenario_expects(const struct scenario *scenario, enum measure measure)
{
	size_t i;

	for (i = 0; i < scenario->expectation_count; i++)
		if (scenario->expectations[i].measure == measure)
			return true;
	return false;
}
