// SPDX-License-Identifier: GPL-2.0
/* This file parses "at", "add" and "remove", and works out when each rule begins and ends. */
#include "parser.h"

#define EVERY_RULE "all"

const struct timed_rule *scenario_find_rule(const struct scenario *scenario, const char *name)
{
	for_each_rule(timed, scenario)
		if (!strcasecmp(timed->name, name))
			return timed;
	return NULL;
}

/* The syntax is "at TIME add ..." or "at TIME remove ...". */
bool parse_at(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan;

	if (!rf_scan_value(scan, "a time, such as 5s") ||
	    !rf_scan_time(scan, SCENARIO_TIME_MAX, &parser->time) ||
	    !rf_scan_value(scan, "'add' or 'remove' after its time"))
		return false;
	scan->keyword = scan->word;
	if (rf_scan_is(scan, "add"))
		return parse_add(parser);
	if (rf_scan_is(scan, "remove"))
		return parse_remove(parser);
	return rf_scan_fail(scan, "is neither 'add' nor 'remove'");
}

/* A rule never starts with a word that contains a colon, so such a word is the rule's name. */
static bool parse_label(struct parser *parser, char *name)
{
	struct rf_scan *scan = &parser->scan, ahead = *scan;
	struct rf_word rest;

	*name = '\0';
	if (!rf_scan_next(&ahead) || !rf_scan_split(&ahead, ':', &rest))
		return true;
	*scan = ahead;
	scan->pos = rest.start;
	if (rf_scan_is(scan, EVERY_RULE))
		return rf_scan_fail(scan, "cannot be a rule's name, because 'remove all' means every rule");
	if (!parser_read_name(parser, name))
		return false;
	return !scenario_find_rule(parser->scenario, name) ||
	       rf_scan_fail(scan, "is already the name of a rule");
}

/* This keeps a rule off the wire even on a link that has one. @text is the rule's text. */
static bool pin_to_verbs(struct parser *parser, struct rf_word own, struct rf_rule *rule,
			 const char *text)
{
	struct rf_error *error = parser->scan.error, cause;
	char pinned[RF_LINE_MAX + sizeof(" at verbs")];

	if (!(rule->planes & RF_WIRE))
		return true;
	if (!(rule->planes & RF_VERBS))
		return rf_fail(error, own, "this rule acts only on packets, so it cannot be used without the wire plane");
	snprintf(pinned, sizeof(pinned), "%s at verbs", text);
	return rf_rule_parse(rule, pinned, strlen(pinned), &cause) ||
	       rf_fail(error, own, "with 'at verbs' added, %s", cause.text);
}

/* The syntax is "add [NAME:] RULE". */
bool parse_add(struct parser *parser)
{
	struct scenario *scenario = parser->scenario;
	struct timed_rule *timed = scenario->rules + scenario->rule_count;
	struct rf_scan *scan = &parser->scan;
	const u64 *triggers;
	char combined[RF_LINE_MAX];
	struct rf_word own;

	if (!parser_check_room(parser, scenario->rule_count) || !parse_label(parser, timed->name))
		return false;
	own = parser_read_rest(parser);
	if (!own.len)
		return rf_scan_value(scan, "a rule, such as: drop prob 1%");
	if (!parser_add_selectors(parser, own, &timed->rule, combined) ||
	    (parser->inputs->at_verbs && !pin_to_verbs(parser, own, &timed->rule, combined)))
		return false;
	if (parser->inputs->needs_targets && !rf_selection_names_target(&timed->rule.selection))
		return rf_fail(scan->error, own,
			       "the rule names no target; add a selector such as 'link rxe0' after the scenario's name, or give a command after --");

	triggers = timed->rule.triggers.value;
	timed->location = parser_locate(parser, own);
	timed->is_fault = !rf_rule_action(&timed->rule)->configures;
	timed->begin = parser->time + triggers[RF_TRIG_START];
	timed->end = triggers[RF_TRIG_FOR] ? timed->begin + triggers[RF_TRIG_FOR] : U64_MAX;
	scenario->rule_count++;
	return true;
}

/* The syntax is "remove NAME" or "remove all". */
bool parse_remove(struct parser *parser)
{
	struct scenario *scenario = parser->scenario;
	struct removal *removal = scenario->removals + scenario->removal_count;
	struct rf_scan *scan = &parser->scan;

	if (!parser->time)
		return rf_scan_fail(scan, "needs a time after the start, such as: at 20s remove all");
	if (!parser_check_room(parser, scenario->removal_count) ||
	    !rf_scan_value(scan, "a rule's name, or 'all'") ||
	    !parser_read_name(parser, removal->name))
		return false;
	removal->location = parser_locate(parser, scan->word);
	removal->time = parser->time;
	scenario->removal_count++;
	return true;
}

static bool apply_removal(struct parser *parser, const struct removal *removal)
{
	struct scenario *scenario = parser->scenario;
	bool all = !strcasecmp(removal->name, EVERY_RULE), any = false;

	if (!all && !scenario_find_rule(scenario, removal->name))
		return parser_fail_at(parser, removal->location,
				      "no rule is named '%s'; to name a rule, write 'add %s: drop'",
				      removal->name, removal->name);
	for_each_rule(timed, scenario) {
		if (timed->begin >= removal->time ||
		    (!all && strcasecmp(timed->name, removal->name) != 0))
			continue;
		timed->end = min(timed->end, removal->time);
		any = true;
	}
	return any || parser_fail_at(parser, removal->location,
				     "the rule to remove has not started at this time");
}

/* Statements may come in any order, so removals are applied last. No rule outlasts the duration. */
bool finish_timeline(struct parser *parser)
{
	struct scenario *scenario = parser->scenario;

	for_each_rule(timed, scenario) {
		if (timed->begin >= scenario->duration)
			return parser_fail_at(parser, timed->location,
					      "the scenario's duration is over before this rule starts; raise 'duration'");
		timed->end = min(timed->end, scenario->duration);
	}
	array_for_each(removal, scenario->removals, scenario->removal_count) {
		if (removal->time > scenario->duration)
			return parser_fail_at(parser, removal->location,
					      "the scenario's duration is over before this removal; raise 'duration'");
		if (!apply_removal(parser, removal))
			return false;
	}
	return true;
}
