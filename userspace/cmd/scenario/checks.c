// SPDX-License-Identifier: GPL-2.0
/* The checks of a finished run: the file's expectations, and those that every run has. */
#include "report.h"
#include "run.h"

static struct measurement find_fired(const struct scenario_run *run, const char *name)
{
	size_t index = scenario_find_rule(run->scenario, name) - run->scenario->rules;
	const struct run_rule *entry = &run->rules[index];

	return entry->state == RULE_ENDED ? measurement_exact(entry->record.fired) :
					    measurement_unknown("the rule was not there");
}

static bool command_finished_early(const struct scenario_run *run)
{
	return !run->status && run->command_ended < run->scenario->duration &&
	       !run->recovery.outage_count;
}

static struct measurement find(const struct scenario_run *run, const struct expectation *expectation)
{
	const char *lost = run->stats.lost;

	switch (expectation->measure) {
	case MEASURE_STATUS:
		return run->status < 0 ? measurement_unknown("the command had not ended") :
					 measurement_exact(run->status);
	case MEASURE_RECOVERY:
		return recovery_measure(&run->recovery, lost);
	case MEASURE_STALL:
		return stall_measure(&run->recovery, faults_ended_at(run), lost);
	case MEASURE_THROUGHPUT:
		return throughput_measure(&run->throughput, command_finished_early(run), lost);
	case MEASURE_FIRED:
		return find_fired(run, expectation->rule);
	default:
		return sum_measure(&run->stats.sums[expectation - run->scenario->expectations],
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
static bool expectation_holds(const struct expectation *expectation, u64 low, u64 high)
{
	u64 value = expectation->value;
	u32 possible = (low < value ? BELOW : 0) | (high > value ? ABOVE : 0) |
		       (low <= value && value <= high ? EQUAL : 0);

	return !(possible & ~expectation->relations);
}

/* Whether an application was given an error or an event, which it may not have survived. */
static bool application_saw_error(const struct scenario_run *run)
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
static void check_status_without_command(json_object *checks, const struct scenario_run *run,
					 const struct expectation *expectation)
{
	if (expectation_holds(expectation, 0, 0) && application_saw_error(run))
		add_check(checks, expectation->text, expectation->location.line, "failed",
			  "an error reached the application, and there is no command to show that it survived; give the workload after --");
	else
		add_check(checks, expectation->text, expectation->location.line, "skipped",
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

static char *format_measurement(const struct expectation *expectation, struct measurement measurement)
{
	char *low = format_value(expectation, measurement.low), *text;

	if (measurement.low == measurement.high)
		return low;
	text = measurement.high == U64_MAX ? format_string("at least %s: %s", low, measurement.why) :
	       format_string("%s to %llu: %s", low, measurement.high, measurement.why);
	free(low);
	return text;
}

static void check_expectation(json_object *checks, const struct scenario_run *run,
			      const struct expectation *expectation)
{
	struct measurement measurement = find(run, expectation);
	const char *text = expectation->text;
	u32 line = expectation->location.line;
	json_object *check;
	bool passed;
	char *found;

	if (expectation->measure == MEASURE_STATUS && !run->command) {
		check_status_without_command(checks, run, expectation);
		return;
	}
	if (!measurement.known) {
		add_check(checks, text, line, "failed", measurement.why);
		return;
	}
	found = format_measurement(expectation, measurement);
	passed = expectation_holds(expectation, measurement.low, measurement.high);
	check = add_check(checks, text, line, passed ? "passed" : "failed", found);
	if (expectation->measure == MEASURE_THROUGHPUT)
		json_add_decimal(check, "found", percent_of(measurement.low));
	else if (measurement.low == measurement.high)
		json_add_number(check, "found", measurement.low);
	free(found);
}

/* A program is often quicker without its faults, so the control is not held to the timeline. */
static void check_timeline(json_object *checks, const struct scenario_run *run)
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
			       ended, missed->location.line, due);
	add_check(checks, "the timeline was played", 0, "failed", detail);
	free(detail);
	free(ended);
	free(due);
}

/* A "set" only prepares for the other rules, so it counts only where there are none. */
static void check_rules(json_object *checks, const struct scenario_run *run)
{
	u64 faults = 0, settings = 0;
	bool only_settings = true, deleted = run->copy_deleted;
	char *found;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct run_rule *entry = &run->rules[i];
		bool sets = run->scenario->rules[i].rule.action == RF_ACT_SET;

		only_settings &= sets;
		deleted |= entry->state == RULE_DELETED;
		*(sets ? &settings : &faults) += entry->record.fired;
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
	if (deleted)
		add_check(checks, "the rules stayed", 0, "failed", "somebody else deleted a rule");
	if (run->stats.unbound)
		add_check(checks, "the rules reached their QPs", 0, "failed",
			  "the limit on bindings was reached; see 'rdmafault limit show'");
	if (!run->disarmed)
		add_check(checks, "the rules ended", 0, "failed", "see 'rdmafault rule show'");
}

json_object *checks_evaluate(const struct scenario_run *run)
{
	json_object *checks = checked(json_object_new_array());
	size_t i;

	if (run->signal)
		add_check(checks, "the run finished", 0, "failed", strsignal(run->signal));
	else
		check_timeline(checks, run);
	check_rules(checks, run);
	for (i = 0; i < run->scenario->expectation_count; i++)
		check_expectation(checks, run, &run->scenario->expectations[i]);
	return checks;
}
