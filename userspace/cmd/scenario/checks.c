// SPDX-License-Identifier: GPL-2.0
/*
 * This file evaluates a finished run: the file's expectations, and the built-in checks.
 * The names of the built-in checks must not change. They are the names of JUnit's test
 * cases, and "scenario report" compares them between reports.
 */
#include "run.h"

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

/* An expectation holds only if it is true for every value from @low to @high. */
static bool expectation_holds(const struct expectation *expectation, u64 low, u64 high)
{
	u64 value = expectation->value;
	u32 possible = (low < value ? BELOW : 0) | (high > value ? ABOVE : 0) |
		       (low <= value && value <= high ? EQUAL : 0);

	return !(possible & ~expectation->relations);
}

/* Return: whether an application got an error or an event, which it may not have survived. */
static bool application_saw_error(const struct scenario_run *run)
{
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++)
		if (run->rules[i].record.fired &&
		    rf_rule_action(&run->scenario->rules[i].rule)->reports_to_ulp)
			return true;
	return run->timings[0].recovery.outages_begun;
}

/* If the transport hid every fault from the application, its exit status is not needed. */
static void check_status_without_command(json_object *checks, const struct scenario_run *run,
					 const struct expectation *expectation)
{
	if (expectation_holds(expectation, 0, 0) && application_saw_error(run))
		add_check(checks, expectation->text, expectation->location.line, "failed",
			  "an error reached the application, but its exit status is unknown; give the application as the command, after --");
	else
		add_check(checks, expectation->text, expectation->location.line, "skipped",
			  "no command was given");
}

static double percent_of(u64 share)
{
	return (double)share * 100 / RF_CERTAIN;
}

static const char *format_value(const struct expectation *expectation, u64 value)
{
	if (expectation->unit == UNIT_SHARE)
		return temp_format("%.1f%%", percent_of(value));
	if (expectation->unit == UNIT_TIME)
		return temp_text(format_duration(value));
	return temp_format("%llu", value);
}

static const char *format_range(const struct expectation *expectation, struct measurement value)
{
	const char *low = format_value(expectation, value.low);

	if (value.low == value.high)
		return low;
	return value.high == U64_MAX ? temp_format("at least %s: %s", low, value.why) :
				       temp_format("%s to %llu: %s", low, value.high, value.why);
}

static void check_expectation(json_object *checks, const struct scenario_run *run,
			      const struct expectation *expectation)
{
	struct measurement value = expectation->measure->get(run, expectation);
	bool passed = value.known && expectation_holds(expectation, value.low, value.high);
	const char *detail = value.known ? format_range(expectation, value) : value.why;
	json_object *check = add_check(checks, expectation->text, expectation->location.line,
				       passed ? "passed" : "failed", detail);

	if (value.known && expectation->unit == UNIT_SHARE)
		json_add_decimal(check, "found", percent_of(value.low));
	else if (value.known && value.low == value.high)
		json_add_number(check, "found", value.low);
}

/* An application often runs faster without faults, so with --no-faults it may exit early. */
static void check_timeline(json_object *checks, const struct scenario_run *run)
{
	const struct timed_rule *missed = NULL;

	if (run->origin == U64_MAX) {
		add_check(checks, "the timeline was played", 0, "failed",
			  "the scenario starts on traffic, but no request was seen on the QPs that the rules select");
		return;
	}
	for_each_rule(timed, run->scenario)
		if (timed->begin > run->faults_ended && (!missed || timed->begin < missed->begin))
			missed = timed;
	if (!missed || run->no_faults)
		return;
	add_check(checks, "the timeline was played", 0, "failed",
		  temp_format("the command exited after %s, but the rule on line %u starts at %s",
			      temp_text(format_duration(run->faults_ended)), missed->location.line,
			      temp_text(format_duration(missed->begin))));
}

/*
 * A "set" only prepares for the other rules, so it counts as a fault only if there are no others.
 */
static void check_rules(json_object *checks, const struct scenario_run *run)
{
	bool any_fault = false, deleted = run->copy_deleted;
	u64 faults = 0;
	size_t i;

	for_each_rule(timed, run->scenario)
		any_fault |= timed->is_fault;
	for (i = 0; i < run->scenario->rule_count; i++) {
		deleted |= run->rules[i].state == RULE_DELETED;
		if (run->scenario->rules[i].is_fault || !any_fault)
			faults += run->rules[i].record.fired;
	}
	if (run->no_faults)
		add_check(checks, "a rule fired", 0, "skipped", "--no-faults was given");
	else
		json_add_number(add_check(checks, "a rule fired", 0, faults ? "passed" : "failed",
					  temp_format("%llu", faults)), "found", faults);
	if (deleted)
		add_check(checks, "the rules stayed", 0, "failed",
			  "another process deleted a rule");
	if (run->stats.unbound)
		add_check(checks, "the rules reached their QPs", 0, "failed",
			  "a rule was not applied to some QP, because the limit on bindings was reached; see 'rdmafault limit show'");
	if (!run->disarmed)
		add_check(checks, "the rules ended", 0, "failed",
			  "a rule is still armed; see 'rdmafault rule show'");
}

json_object *checks_evaluate(const struct scenario_run *run)
{
	json_object *checks = checked(json_object_new_array());

	if (run->signal)
		add_check(checks, "the run finished", 0, "failed", strsignal(run->signal));
	else
		check_timeline(checks, run);
	check_rules(checks, run);
	for_each_expectation(expectation, run->scenario) {
		if (expectation->measure->flags & MEASURE_OF_COMMAND && !run->command)
			check_status_without_command(checks, run, expectation);
		else
			check_expectation(checks, run, expectation);
	}
	return checks;
}
