// SPDX-License-Identifier: GPL-2.0
/* A line as a sequence of clauses. */
#include "rule.h"

static const char *const lone_words[] = { "all", "not", "unsafe", "corrupt" };

static bool fail_unknown(struct rf_scan *scan, bool filter)
{
	const struct rf_names vocabulary[] = {
		rf_selector_names, RF_NAMES(rf_actions), rf_trigger_names, rf_option_names,
		RF_NAMES(lone_words),
	};
	const char *closest = NULL;
	u32 distance = U32_MAX;
	struct rf_text text;
	size_t i;

	for (i = 0; i < (filter ? 1 : ARRAY_SIZE(vocabulary)); i++)
		rf_scan_closest(scan, vocabulary[i], &closest, &distance);
	rf_scan_fail(scan, "is not a selector%s", filter ? "" : ", an action or a trigger");
	text = rf_error_text(scan->error);
	if (closest) {
		rf_text_add(&text, "; did you mean '%s'?", closest);
	} else if (rf_scan_find(scan, RF_NAMES(rf_kind_names)) >= 0) {
		rf_text_add(&text, "; it is a value of 'opcode'");
	} else {
		rf_text_add(&text, "; the %s are: ", filter ? "selectors" : "actions");
		rf_names_list(&text, vocabulary[!filter]);
	}
	return false;
}

static bool starts_selector(const struct rf_scan *scan)
{
	return rf_scan_is(scan, "all") || rf_scan_is(scan, "not") ||
	       rf_scan_find(scan, rf_selector_names) >= 0;
}

static bool parse_selector(struct rf_scan *scan, struct rf_selection *selection)
{
	bool negated = rf_scan_is(scan, "not");
	u32 selector;

	if (rf_scan_is(scan, "all")) {
		selection->all = true;
		return true;
	}
	if (negated && !rf_scan_value(scan, "a selector to invert"))
		return false;
	if (!rf_scan_symbol(scan, rf_selector_names, &selector))
		return false;
	scan->keyword = scan->word;
	return rf_selector_parse(scan, selection, selector, negated);
}

static bool parse_clause(struct rf_scan *scan, struct rf_rule *rule)
{
	int trigger = rf_scan_find(scan, rf_trigger_names);
	int option = rf_scan_find(scan, rf_option_names);

	scan->keyword = scan->word;
	if (starts_selector(scan))
		return parse_selector(scan, &rule->selection);
	if (trigger >= 0)
		return rf_trigger_parse(scan, &rule->triggers, trigger);
	/* "ecn" is an action, and with a fill level an option of "rate". */
	if (option >= 0 && (!rf_action_starts(scan) || rf_scan_digit_follows(scan)))
		return rf_option_parse(scan, rule, option);
	if (rf_scan_is(scan, "unsafe")) {
		rule->unsafe = true;
		return true;
	}
	if (!rf_action_starts(scan))
		return fail_unknown(scan, false);
	if (rule->action_word.len)
		return rf_scan_fail(scan, "is a second action: a rule has one, so write two rules");
	return rf_action_parse(scan, rule);
}

/**
 * rf_rule_parse() - read a rule, and check that something could fire it
 * @rule: the result; it keeps no pointer to @line
 * @line: the text, not necessarily terminated
 * @len: its length
 * @error: says what is wrong, and where
 *
 * A rule that names no target passes: see rf_rule_check_target().
 *
 * Return: whether it is a rule.
 */
bool rf_rule_parse(struct rf_rule *rule, const char *line, size_t len, struct rf_error *error)
{
	struct rf_scan scan;
	struct rf_text text;

	memset(rule, 0, sizeof(*rule));
	if (!rf_scan_start(&scan, line, len, error))
		return false;
	while (rf_scan_next(&scan))
		if (!parse_clause(&scan, rule))
			return false;

	if (!rule->action_word.len) {
		rf_fail(error, scan.word, "the rule has no action; add one of: ");
		text = rf_error_text(error);
		rf_names_list(&text, RF_NAMES(rf_actions));
		return false;
	}
	return rf_options_check(rule, error) && rf_trigger_finish(&rule->triggers, error) &&
	       rf_rule_resolve(rule, error);
}

/* So that a forgotten word cannot hit every QP of a machine. */
bool rf_rule_check_target(const struct rf_rule *rule, struct rf_error *error)
{
	if (rf_selection_names_target(&rule->selection))
		return true;
	return rf_fail(error, rule->action_word,
		       "the rule names no target; add link, netdev, pid, tree, comm, cgroup, owner, peer, src or dst, or say 'all'");
}

/* Selectors alone, to choose QPs for a listing. */
bool rf_filter_parse(struct rf_selection *filter, const char *line, size_t len,
		     struct rf_error *error)
{
	const struct rf_clause *clause;
	struct rf_scan scan;

	memset(filter, 0, sizeof(*filter));
	if (!rf_scan_start(&scan, line, len, error))
		return false;
	while (rf_scan_next(&scan)) {
		scan.keyword = scan.word;
		if (!starts_selector(&scan))
			return fail_unknown(&scan, true);
		if (!parse_selector(&scan, filter))
			return false;
	}
	rf_for_each_clause(clause, filter) {
		if (clause->selector <= RF_SEL_STATE)
			continue;
		scan.word = clause->word;
		return rf_scan_fail(&scan, "selects packets; QPs are selected by link, netdev, lqpn, rqpn, type, state, pid, tree, comm, cgroup, owner and peer");
	}
	return true;
}

/* The canonical form, which parses to the same rule. */
void rf_rule_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_selection_print(text, &rule->selection);
	rf_action_print(text, rule);
	rf_trigger_print(text, &rule->triggers);
}
