// SPDX-License-Identifier: GPL-2.0
/* The statements that add and remove rules, and the stretch of time that each rule gets. */
#include "reader.h"

#define EVERY_RULE "all"

const struct timed_rule *scenario_find_rule(const struct scenario *scenario, const char *name)
{
	size_t i;

	for (i = 0; i < scenario->rule_count; i++)
		if (!strcasecmp(scenario->rules[i].name, name))
			return &scenario->rules[i];
	return NULL;
}

/* at TIME add|remove ... */
bool parse_at(struct reader *reader)
{
	struct rf_scan *scan = &reader->scan;

	if (!rf_scan_value(scan, "a time, such as 5s") ||
	    !rf_scan_time(scan, SCENARIO_TIME_MAX, &reader->time) ||
	    !rf_scan_value(scan, "'add' or 'remove' after its time"))
		return false;
	scan->keyword = scan->word;
	if (rf_scan_is(scan, "add"))
		return parse_add(reader);
	if (rf_scan_is(scan, "remove"))
		return parse_remove(reader);
	return rf_scan_fail(scan, "is neither 'add' nor 'remove'");
}

/* No rule starts with a word that has a colon. */
static bool parse_label(struct reader *reader, char *name)
{
	struct rf_scan *scan = &reader->scan, ahead = *scan;
	struct rf_word rest;

	*name = '\0';
	if (!rf_scan_next(&ahead) || !rf_scan_split(&ahead, ':', &rest))
		return true;
	*scan = ahead;
	scan->pos = rest.start;
	if (rf_scan_is(scan, EVERY_RULE))
		return rf_scan_fail(scan, "cannot be a name: 'remove all' means every rule");
	if (!reader_take_name(reader, name))
		return false;
	return !scenario_find_rule(reader->scenario, name) ||
	       rf_scan_fail(scan, "is already the name of a rule");
}

/* add [NAME:] RULE */
bool parse_add(struct reader *reader)
{
	struct scenario *scenario = reader->scenario;
	struct timed_rule *timed = scenario->rules + scenario->rule_count;
	struct rf_scan *scan = &reader->scan;
	struct rf_error *error = scan->error;
	const u64 *triggers;
	char aimed[RF_LINE_MAX];
	struct rf_word own;

	if (!reader_has_room(reader, scenario->rule_count) || !parse_label(reader, timed->name))
		return false;
	own = reader_take_rest(reader);
	if (!own.len)
		return rf_scan_value(scan, "a rule, such as: drop prob 1%");
	if (!rf_rule_parse(&timed->rule, scan->line + own.start, own.len, error)) {
		error->at.start += own.start;
		return false;
	}
	if (!reader_aim(reader, own, &timed->rule.selection, aimed))
		return false;
	if (!rf_rule_parse(&timed->rule, aimed, strlen(aimed), error))
		return reader_fail_aimed(reader, own, aimed);
	if (reader->inputs->needs_targets && !rf_selection_names_target(&timed->rule.selection))
		return rf_fail(error, own,
			       "the rule names no target; give one after the scenario's name, such as 'link rxe0', or a command after --");

	triggers = timed->rule.triggers.value;
	timed->place = reader_place(reader, own);
	timed->begin = reader->time + triggers[RF_TRIG_START];
	timed->end = triggers[RF_TRIG_FOR] ? timed->begin + triggers[RF_TRIG_FOR] : U64_MAX;
	scenario->rule_count++;
	return true;
}

/* remove NAME|all */
bool parse_remove(struct reader *reader)
{
	struct scenario *scenario = reader->scenario;
	struct removal *removal = scenario->removals + scenario->removal_count;
	struct rf_scan *scan = &reader->scan;

	if (!reader->time)
		return rf_scan_fail(scan, "needs a time after the start, such as: at 20s remove all");
	if (!reader_has_room(reader, scenario->removal_count) ||
	    !rf_scan_value(scan, "a rule's name, or 'all'") ||
	    !reader_take_name(reader, removal->name))
		return false;
	removal->place = reader_place(reader, scan->word);
	removal->time = reader->time;
	scenario->removal_count++;
	return true;
}

static bool apply_removal(struct reader *reader, const struct removal *removal)
{
	struct scenario *scenario = reader->scenario;
	bool all = !strcasecmp(removal->name, EVERY_RULE), any = false;
	struct timed_rule *timed;

	if (!all && !scenario_find_rule(scenario, removal->name))
		return reader_fail_at(reader, removal->place,
				      "no rule is named '%s'; name one as in 'add %s: drop'",
				      removal->name, removal->name);
	for (timed = scenario->rules; timed < scenario->rules + scenario->rule_count; timed++) {
		if (timed->begin >= removal->time ||
		    (!all && strcasecmp(timed->name, removal->name) != 0))
			continue;
		timed->end = min(timed->end, removal->time);
		any = true;
	}
	return any || reader_fail_at(reader, removal->place,
				     "what this removes has not started by then");
}

/* The lines may be in any order. Nothing outlasts the duration. */
bool finish_timeline(struct reader *reader)
{
	struct scenario *scenario = reader->scenario;
	size_t i;

	for (i = 0; i < scenario->rule_count; i++) {
		struct timed_rule *timed = &scenario->rules[i];

		if (timed->begin >= scenario->duration)
			return reader_fail_at(reader, timed->place,
					      "the scenario's duration is over before this rule starts");
		timed->end = min(timed->end, scenario->duration);
	}
	for (i = 0; i < scenario->removal_count; i++) {
		const struct removal *removal = &scenario->removals[i];

		if (removal->time > scenario->duration)
			return reader_fail_at(reader, removal->place,
					      "the scenario's duration is over before this removal");
		if (!apply_removal(reader, removal))
			return false;
	}
	return true;
}
