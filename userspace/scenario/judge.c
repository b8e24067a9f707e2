// SPDX-License-Identifier: GPL-2.0
/* The checks of a finished run: the file's expectations, and those that every run has. */
#include "report.h"
#include "run.h"

struct finding {
	bool known;
	u64 value;
	const char *why_not;
};

static struct finding known(u64 value)
{
	return (struct finding){ true, value };
}

static struct finding unknown(const char *why_not)
{
	return (struct finding){ .why_not = why_not };
}

static struct finding find_recovery(const struct recovery *recovery)
{
	if (!recovery->any_fault)
		return unknown("no QP was hit, so none could recover");
	if (!recovery->open_wounds)
		return known(recovery->worst);
	return unknown(recovery->unmeasured ?
		       "neither packets nor completions are seen on a QP that was hit" :
		       "a QP that was hit carried no traffic again, and no new QP took its place");
}

static struct finding find_fired(const struct scenario_run *run, const char *name)
{
	size_t index = scenario_find_rule(run->scenario, name) - run->scenario->rules;
	const struct played_rule *played = &run->rules[index];

	return played->fate == RULE_ENDED ? known(played->record.fired) :
					    unknown("the rule was not there");
}

static struct finding find_counters(const struct expectation *expectation,
				    const struct qp_record *totals)
{
	struct finding sum = unknown("it cannot be measured on these QPs; 'rdmafault link show' says why");
	u32 first = expectation->first_counter, i;

	for (i = first; i < first + expectation->counter_count; i++) {
		sum.known |= totals->measured[i];
		sum.value += totals->counters.value[i];
	}
	return sum;
}

static struct finding find_in_qps(const struct scenario_run *run,
				  const struct expectation *expectation, const struct qp_view *view)
{
	struct qp_record totals = view_totals(view, &run->before);
	u64 count = 0;
	size_t i;

	/* Else a mistaken selector would satisfy every "= 0". */
	if (!view->chosen.count)
		return unknown("no QP was selected");
	if (expectation->measure == MEASURE_COUNTERS)
		return find_counters(expectation, &totals);
	for (i = 0; i < view->chosen.count; i++) {
		const struct qp_record *qp = &view->chosen.qps[i];
		const struct qp_record *before = qps_find(&run->before, qp->id);

		if (expectation->measure == MEASURE_NEW_QPS)
			count += !before;
		else
			count += qp_has_failed(qp) && !(before && qp_has_failed(before));
	}
	return known(count);
}

static struct finding find(const struct scenario_run *run, const struct expectation *expectation,
			   const struct qp_view *view)
{
	struct finding finding;
	struct qp_view *own;

	switch (expectation->measure) {
	case MEASURE_STATUS:
		return run->status < 0 ? unknown("the command had not ended") : known(run->status);
	case MEASURE_RECOVERY:
		return find_recovery(&run->recovery);
	case MEASURE_FIRED:
		return find_fired(run, expectation->rule);
	default:
		if (!*expectation->filter)
			return find_in_qps(run, expectation, view);
		own = view_fetch(run, expectation->filter);
		finding = find_in_qps(run, expectation, own);
		view_free(own);
		return finding;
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

static void judge_expectation(json_object *checks, const struct scenario_run *run,
			      const struct expectation *expectation, const struct qp_view *view)
{
	const char *text = expectation->text;
	struct finding finding = find(run, expectation, view);
	u32 line = expectation->place.line, relation;
	char *found;

	if (expectation->measure == MEASURE_STATUS && !run->command) {
		add_check(checks, text, line, "skipped", "there is no command");
		return;
	}
	if (!finding.known) {
		add_check(checks, text, line, "failed", finding.why_not);
		return;
	}
	relation = finding.value < expectation->value ? BELOW :
		   finding.value > expectation->value ? ABOVE : EQUAL;
	found = expectation->is_time ? format_duration(finding.value) :
				       format_string("%llu", finding.value);
	json_add_number(add_check(checks, text, line,
				  relation & expectation->relations ? "passed" : "failed", found),
			"found", finding.value);
	free(found);
}

/* A "set" only prepares for the other rules, so it counts only where there are none. */
static void judge_rules(json_object *checks, const struct scenario_run *run)
{
	u64 faults = 0, settings = 0;
	bool only_settings = true, taken_away = false;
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
	if (!run->disarmed)
		add_check(checks, "the rules ended", 0, "failed", "see 'rdmafault rule show'");
}

json_object *scenario_judge(const struct scenario_run *run, const struct qp_view *view)
{
	json_object *checks = checked(json_object_new_array());
	size_t i;

	if (run->signal)
		add_check(checks, "the run finished", 0, "failed", strsignal(run->signal));
	judge_rules(checks, run);
	for (i = 0; i < run->scenario->expectation_count; i++)
		judge_expectation(checks, run, &run->scenario->expectations[i], view);
	return checks;
}
