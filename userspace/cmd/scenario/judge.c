// SPDX-License-Identifier: GPL-2.0
/* The checks of a finished run: the file's expectations, and those that every run has. */
#include "report.h"
#include "run.h"

static struct finding find_fired(const struct scenario_run *run, const char *name)
{
	size_t index = scenario_find_rule(run->scenario, name) - run->scenario->rules;
	const struct played_rule *played = &run->rules[index];

	return played->fate == RULE_ENDED ? finding_exact(played->record.fired) :
					    finding_unknown("the rule was not there");
}

static bool has_done_its_work(const struct scenario_run *run)
{
	return !run->status && run->command_ended < run->scenario->duration &&
	       !run->recovery.outage_count;
}

static struct finding find(const struct scenario_run *run, const struct expectation *expectation)
{
	const char *lost = run->ledger.lost;

	switch (expectation->measure) {
	case MEASURE_STATUS:
		return run->status < 0 ? finding_unknown("the command had not ended") :
					 finding_exact(run->status);
	case MEASURE_RECOVERY:
		return recovery_find(&run->recovery, lost);
	case MEASURE_STALL:
		return recovery_find_stall(&run->recovery, faults_ended_at(run), lost);
	case MEASURE_THROUGHPUT:
		return throughput_find(&run->throughput, has_done_its_work(run), lost);
	case MEASURE_FIRED:
		return find_fired(run, expectation->rule);
	default:
		return tally_find(&run->ledger.tallies[expectation - run->scenario->expectations],
				  lost);
	}
}

static json_object *add_check(json_object *checks, const char *text, u32 line, const char *result,
			      const char *detail)
{
	json_object *check = json_append_object(checks);

	json_add_string(check, "expect", text);
	json_add_known(check, "line", line, line);
	json_add_string(check, "result", result);
	json_add_string(check, "detail", detail);
	json_add_known(check, "found", false, 0);
	return check;
}

/* It must hold for every value that the finding leaves open. */
static bool holds(const struct expectation *expectation, u64 low, u64 high)
{
	u64 value = expectation->value;
	u32 possible = (low < value ? BELOW : 0) | (high > value ? ABOVE : 0) |
		       (low <= value && value <= high ? EQUAL : 0);

	return !(possible & ~expectation->relations);
}

/* Whether an application was given an error or an event, which it may not have survived. */
static bool application_was_told(const struct scenario_run *run)
{
	const u32 telling = BIT(RF_ACT_FAIL) | BIT(RF_ACT_STATUS) | BIT(RF_ACT_EVENT);
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++)
		if (run->rules[i].record.fired &&
		    BIT(run->scenario->rules[i].rule.action) & telling)
			return true;
	return run->recovery.outages_begun;
}

/* Faults that the transport rode out leave nothing for an exit status to tell. */
static void judge_without_command(json_object *checks, const struct scenario_run *run,
				  const struct expectation *expectation)
{
	if (holds(expectation, 0, 0) && application_was_told(run))
		add_check(checks, expectation->text, expectation->place.line, "failed",
			  "an error reached the application, and there is no command to show that it survived; give the workload after --");
	else
		add_check(checks, expectation->text, expectation->place.line, "skipped",
			  "there is no command");
}

static double percent_of(u64 share)
{
	return (double)share * 100 / RF_CERTAIN;
}

static char *format_value(const struct expectation *expectation, u64 value)
{
	if (expectation->measure == MEASURE_THROUGHPUT)
		return format_string("%.1f%%", percent_of(value));
	return expectation->is_time ? format_duration(value) : format_string("%llu", value);
}

static char *format_finding(const struct expectation *expectation, struct finding finding)
{
	char *low = format_value(expectation, finding.low), *text;

	if (finding.low == finding.high)
		return low;
	text = finding.high == U64_MAX ? format_string("at least %s: %s", low, finding.why) :
	       format_string("%s to %llu: %s", low, finding.high, finding.why);
	free(low);
	return text;
}

static void judge_expectation(json_object *checks, const struct scenario_run *run,
			      const struct expectation *expectation)
{
	struct finding finding = find(run, expectation);
	const char *text = expectation->text;
	u32 line = expectation->place.line;
	json_object *check;
	bool passed;
	char *found;

	if (expectation->measure == MEASURE_STATUS && !run->command) {
		judge_without_command(checks, run, expectation);
		return;
	}
	if (!finding.known) {
		add_check(checks, text, line, "failed", finding.why);
		return;
	}
	found = format_finding(expectation, finding);
	passed = holds(expectation, finding.low, finding.high);
	check = add_check(checks, text, line, passed ? "passed" : "failed", found);
	if (expectation->measure == MEASURE_THROUGHPUT)
		json_add_decimal(check, "found", percent_of(finding.low));
	else if (finding.low == finding.high)
		json_add_number(check, "found", finding.low);
	free(found);
}

/* A program is often quicker without its faults, so the control is not held to the timeline. */
static void judge_timeline(json_object *checks, const struct scenario_run *run)
{
	const struct timed_rule *missed = NULL;
	char *detail, *ended, *due;
	size_t i;

	if (run->origin == U64_MAX) {
		add_check(checks, "the timeline was played", 0, "failed",
			  "it starts on traffic, and no request was seen on the QPs that the rules select");
		return;
	}
	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct timed_rule *timed = &run->scenario->rules[i];

		if (timed->begin > run->faults_ended && (!missed || timed->begin < missed->begin))
			missed = timed;
	}
	if (!missed || run->no_faults)
		return;
	ended = format_duration(run->faults_ended);
	due = format_duration(missed->begin);
	detail = format_string("the command ended after %s, and the rule of line %u starts at %s",
			       ended, missed->place.line, due);
	add_check(checks, "the timeline was played", 0, "failed", detail);
	free(detail);
	free(ended);
	free(due);
}

/* A "set" only prepares for the other rules, so it counts only where there are none. */
static void judge_rules(json_object *checks, const struct scenario_run *run)
{
	u64 faults = 0, settings = 0;
	bool only_settings = true, taken_away = run->copy_taken_away;
	char *found;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct played_rule *played = &run->rules[i];
		bool sets = run->scenario->rules[i].rule.action == RF_ACT_SET;

		only_settings &= sets;
		taken_away |= played->fate == RULE_TAKEN_AWAY;
		*(sets ? &settings : &faults) += played->record.fired;
	}
	if (only_settings)
		faults = settings;
	found = format_string("%llu", faults);
	if (run->no_faults)
		add_check(checks, "a rule fired", 0, "skipped", "the faults are switched off");
	else
		json_add_number(add_check(checks, "a rule fired", 0, faults ? "passed" : "failed",
					  found), "found", faults);
	free(found);
	if (taken_away)
		add_check(checks, "the rules stayed", 0, "failed", "somebody else deleted a rule");
	if (run->ledger.unbound)
		add_check(checks, "the rules reached their QPs", 0, "failed",
			  "the limit on bindings was reached; see 'rdmafault limit show'");
	if (!run->disarmed)
		add_check(checks, "the rules ended", 0, "failed", "see 'rdmafault rule show'");
}

json_object *scenario_judge(const struct scenario_run *run)
{
	json_object *checks = checked(json_object_new_array());
	size_t i;

	if (run->signal)
		add_check(checks, "the run finished", 0, "failed", strsignal(run->signal));
	else
		judge_timeline(checks, run);
	judge_rules(checks, run);
	for (i = 0; i < run->scenario->expectation_count; i++)
		judge_expectation(checks, run, &run->scenario->expectations[i]);
	return checks;
}
