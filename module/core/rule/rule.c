// SPDX-License-Identifier: GPL-2.0
/* This file parses and prints a rule, clause by clause. */
#include "rule.h"

static const char *const lone_words[] = { "all", "not", "unsafe", "corrupt" };

static bool fail_unknown(struct rf_scan *scan, bool filter)
{
	const struct rf_names vocabulary[] = {
		RF_NAMES(rf_selectors), RF_NAMES(rf_actions), RF_NAMES(rf_trigger_info),
		RF_NAMES(rf_options), RF_NAMES(lone_words),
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
		rf_fail_list(scan->error, vocabulary[!filter]);
	}
	return false;
}

bool rf_selector_starts(const struct rf_scan *scan)
{
	return rf_scan_is(scan, "all") || rf_scan_is(scan, "not") ||
	       rf_scan_find(scan, RF_NAMES(rf_selectors)) >= 0;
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
	if (!rf_scan_symbol(scan, RF_NAMES(rf_selectors), &selector))
		return false;
	scan->keyword = scan->word;
	return rf_selector_parse(scan, selection, selector, negated);
}

/* Return: the rest of the action's name if it starts with the word just read, else NULL. */
static const char *after_first_word(const struct rf_scan *scan, enum rf_action action)
{
	const char *name = rf_actions[action].name;
	size_t len = strcspn(name, " ");

	if (len != scan->word.len || strncasecmp(name, rf_scan_text(scan), len))
		return NULL;
	return name + len + (name[len] == ' ');
}

bool rf_action_starts(const struct rf_scan *scan)
{
	int i;

	for (i = 0; i < RF_ACT_COUNT; i++)
		if (after_first_word(scan, i))
			return true;
	return false;
}

static bool parse_action(struct rf_scan *scan, struct rf_rule *rule)
{
	const char *seconds[RF_ACT_COUNT];
	u32 action = RF_ACT_COUNT, i;

	rule->action_word = scan->word;
	for (i = 0; i < RF_ACT_COUNT; i++) {
		seconds[i] = after_first_word(scan, i);
		if (seconds[i] && !*seconds[i])
			action = i;
	}
	if (action == RF_ACT_COUNT) {
		if (!rf_scan_value(scan, "one of: "))
			return rf_fail_list(scan->error, RF_NAMES(seconds));
		if (!rf_scan_symbol(scan, RF_NAMES(seconds), &action))
			return false;
		rule->action_word.len = scan->pos - rule->action_word.start;
	}
	rule->action = action;
	return rf_syntax_parse(scan, &rf_actions[action].syntax, &rule->argument) &&
	       rf_syntax_parse(scan, &rf_actions[action].duration, &rule->duration);
}

static bool parse_option(struct rf_scan *scan, struct rf_rule *rule, enum rf_option option)
{
	if (rf_option_given(rule, option))
		return rf_scan_fail(scan, "is given twice");
	rule->options_given |= BIT(option);
	rule->option_word[option] = scan->word;
	if (!rf_syntax_parse(scan, &rf_options[option].syntax, (u64 *)&rule->option[option]))
		return false;
	/* The second level of "pfc" needs no keyword. Errors about it point at "pfc". */
	scan->word = scan->keyword;
	return option != RF_OPT_PFC || !rf_scan_digit_follows(scan) ||
	       parse_option(scan, rule, RF_OPT_XON);
}

static bool check_options(const struct rf_rule *rule, struct rf_error *error)
{
	u32 foreign = rule->options_given & ~rf_rule_action(rule)->options;
	int option = ffs(foreign) - 1, owner = 0;

	if (!foreign)
		return true;
	while (owner < RF_ACT_COUNT - 1 && !(rf_actions[owner].options & BIT(option)))
		owner++;
	return rf_fail(error, rule->option_word[option], "'%s' goes with '%s', not with '%s'",
		       rf_options[option].name, rf_actions[owner].name, rf_rule_action(rule)->name);
}

static bool parse_clause(struct rf_scan *scan, struct rf_rule *rule)
{
	int trigger = rf_scan_find(scan, RF_NAMES(rf_trigger_info));
	int option = rf_scan_find(scan, RF_NAMES(rf_options));

	scan->keyword = scan->word;
	if (rf_selector_starts(scan))
		return parse_selector(scan, &rule->selection);
	if (trigger >= 0)
		return rf_trigger_parse(scan, &rule->triggers, trigger);
	/* "ecn" is an action, but before a fill level it is an option of "rate". */
	if (option >= 0 && (!rf_action_starts(scan) || rf_scan_digit_follows(scan)))
		return parse_option(scan, rule, option);
	if (rf_scan_is(scan, "unsafe")) {
		rule->unsafe = true;
		return true;
	}
	if (!rf_action_starts(scan))
		return fail_unknown(scan, false);
	if (rule->action_word.len)
		return rf_scan_fail(scan, "is a second action, but a rule can have only one; write two rules");
	return parse_action(scan, rule);
}

/*
 * Parses a rule, and checks that it could fire on some link. @line needs no terminating NUL, and
 * @rule keeps no pointer to it. A rule that names no target is valid here, and is rejected by
 * rf_rule_check_target(). Return: true, or false with @error set.
 */
bool rf_rule_parse(struct rf_rule *rule, const char *line, size_t len, struct rf_error *error)
{
	struct rf_scan scan;

	memset(rule, 0, sizeof(*rule));
	if (!rf_scan_start(&scan, line, len, error))
		return false;
	while (rf_scan_next(&scan))
		if (!parse_clause(&scan, rule))
			return false;

	if (!rule->action_word.len) {
		rf_fail(error, scan.word, "the rule has no action; add one of: ");
		return rf_fail_list(error, RF_NAMES(rf_actions));
	}
	return check_options(rule, error) && rf_trigger_finish(&rule->triggers, error) &&
	       rf_rule_resolve(rule, error);
}

/* Appends the selectors that have @trait to the error. Return: false. */
static bool list_selectors(struct rf_error *error, u32 trait)
{
	const char *names[RF_SEL_COUNT];
	int i;

	for (i = 0; i < RF_SEL_COUNT; i++)
		names[i] = rf_selectors[i].traits & trait ? rf_selectors[i].name : NULL;
	return rf_fail_list(error, RF_NAMES(names));
}

/* A rule needs a target so that one forgotten word cannot hit every QP of a machine. */
bool rf_rule_check_target(const struct rf_rule *rule, struct rf_error *error)
{
	if (rf_selection_names_target(&rule->selection))
		return true;
	rf_fail(error, rule->action_word, "the rule names no target; add 'all', or one of: ");
	return list_selectors(error, RF_TRAIT_TARGET);
}

/* A filter is a line of selectors only. It chooses the QPs of a listing. */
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
		if (!rf_selector_starts(&scan))
			return fail_unknown(&scan, true);
		if (!parse_selector(&scan, filter))
			return false;
	}
	rf_for_each_clause(clause, filter) {
		if (rf_selectors[clause->selector].traits & RF_TRAIT_FILTER)
			continue;
		scan.word = clause->word;
		rf_scan_fail(&scan, "selects packets, not QPs; select QPs by one of: ");
		return list_selectors(error, RF_TRAIT_FILTER);
	}
	return true;
}

/* Prints the canonical form, which parses to the same rule. */
void rf_rule_print(struct rf_text *text, const struct rf_rule *rule)
{
	int i;

	rf_selection_print(text, &rule->selection);
	rf_text_word(text, "%s", rf_rule_action(rule)->name);
	rf_syntax_print(text, &rf_rule_action(rule)->syntax, rule->argument);
	rf_syntax_print(text, &rf_rule_action(rule)->duration, rule->duration);
	for (i = 0; i < RF_OPT_COUNT; i++) {
		if (!rf_option_given(rule, i))
			continue;
		rf_text_word(text, "%s", rf_options[i].name);
		rf_syntax_print(text, &rf_options[i].syntax, rule->option[i]);
	}
	if (rule->unsafe)
		rf_text_word(text, "unsafe");
	rf_trigger_print(text, &rule->triggers);
}
