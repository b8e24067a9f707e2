// SPDX-License-Identifier: GPL-2.0
/* This file builds the JSON report of a run. Documentation/scenarios.md lists its keys. */
#include "report.h"
#include "run.h"

json_object *parameters_json(const struct scenario *scenario)
{
	json_object *parameters = checked(json_object_new_object());

	array_for_each(parameter, scenario->parameters, scenario->parameter_count)
		json_add_string(parameters, parameter->name, parameter->value);
	return parameters;
}

static json_object *strings_json(char *const *strings)
{
	json_object *array = strings ? checked(json_object_new_array()) : NULL;

	for (; strings && *strings; strings++)
		json_append_string(array, *strings);
	return array;
}

void add_has_sections(json_object *object, const struct scenario *scenario)
{
	for_each_section(id)
		json_add_bool(object, sections[id].has_key, scenario->section_lines[id]);
}

void add_section_used(json_object *object, const struct scenario_run *run)
{
	for_each_section(id)
		json_add_bool(object, sections[id].key, run->inputs.section == id);
}

void report_add_plane(json_object *report, const struct scenario_run *run)
{
	json_add_string(report, "plane", rf_plane_names[run->plane]);
	json_add_string(report, "plane_reason", run->plane_reason);
	add_section_used(report, run);
}

/* Each section has its own checksum, so that adding one does not change the others. */
static void add_checksums(json_object *report, const struct scenario_run *run)
{
	const char *const *lines = run->scenario->section_lines;
	enum section section;

	for (section = SECTION_MAIN; section < SECTIONS; section++) {
		const char *end = run->source.text + run->source.len;
		const char *start = section == SECTION_MAIN ? run->source.text :
							      lines[section] ?: end;

		for_each_section(next)
			if (lines[next] && lines[next] > start)
				end = min(end, lines[next]);
		json_add_number(report, sections[section].checksum_key,
				scenario_checksum(start, end - start));
	}
}

static json_object *report_begin(const struct scenario_run *run, const char *verdict)
{
	json_object *report = checked(json_object_new_object());
	const struct scenario *scenario = run->scenario;

	json_add_number(report, "report", REPORT_FORMAT);
	json_add_string(report, "scenario", run->source.name);
	json_add_string(report, "title", *scenario->title ? scenario->title : NULL);
	add_checksums(report, run);
	json_add_string(report, "host", run->host);
	json_add_time(report, run->started ?: run->start_at ?: realtime_ns());
	json_add_string(report, "verdict", verdict);
	json_add_number(report, "seed", run->seed);
	json_object_object_add(report, "parameters", parameters_json(scenario));
	json_add_string(report, "selectors", run->inputs.selectors);
	json_object_object_add(report, "command", strings_json(run->command));
	json_add_bool(report, "faults", !run->no_faults);
	report_add_plane(report, run);
	return report;
}

/*
 * This report is in the file while the scenario runs, and stays there if the controller is killed.
 */
json_object *report_unfinished(const struct scenario_run *run)
{
	json_object *report = report_begin(run, "unfinished");

	json_add_array(report, "expectations");
	run_add_failure(report, "the run finished", run->refusal ?:
			"the run is still in progress, or its rules were refused, or rdmafault was killed");
	json_add_array(report, "rules");
	json_add_array(report, "timeline");
	return report;
}

/* The rule is shown with the times of the file, regardless of --start-at and --no-faults. */
json_object *report_add_rule(json_object *rules, const struct scenario_run *run, size_t index)
{
	const struct timed_rule *timed = &run->scenario->rules[index];
	json_object *rule = json_append_object(rules);

	json_add_string(rule, "name", *timed->name ? timed->name : NULL);
	json_add_number(rule, "line", timed->location.line);
	json_add_string(rule, "rule", temp_text(run_rule_format(run, index, 0)));
	return rule;
}

static void add_rules(json_object *rules, const struct scenario_run *run)
{
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct rule_record *record = &run->rules[i].record;
		bool counted = run->rules[i].state == RULE_ENDED;
		json_object *rule = report_add_rule(rules, run, i);

		json_add_number(rule, "seed", run->rules[i].seed);
		json_add_string(rule, "plane", record->plane);
		json_add_known(rule, "matched", counted, record->matched);
		json_add_known(rule, "fired", counted, record->fired);
	}
}

static void add_event(json_object *timeline, const struct scenario_run *run, u64 at,
		      const char *name, const char *detail)
{
	json_object *event = json_append_object(timeline);

	json_add_time(event, run->started + at);
	json_add_number(event, "at_ns", at);
	json_add_string(event, "event", name);
	json_add_string(event, "detail", detail);
}

static void add_timeline(json_object *timeline, const struct scenario_run *run)
{
	size_t i;

	add_event(timeline, run, 0, "start", NULL);
	for (i = 0; !run->no_faults && i < run->scenario->rule_count; i++) {
		const struct timed_rule *timed = &run->scenario->rules[i];
		const char *name = *timed->name ? timed->name :
				   temp_format("line %u", timed->location.line);

		if (timed->begin < run->faults_ended)
			add_event(timeline, run, timed->begin, "add", name);
		if (timed->end < run->faults_ended)
			add_event(timeline, run, timed->end, "remove", name);
	}
	if (run->status >= 0)
		add_event(timeline, run, run->command_ended, "exit",
			  temp_format("status %d", run->status));
	if (run->signal)
		add_event(timeline, run, run->interrupted, "signal", strsignal(run->signal));
	if (run->disarmed)
		add_event(timeline, run, run->faults_ended, "disarm", NULL);
	timeline_sort(timeline, "at_ns");
}

static const char *run_verdict(const struct scenario_run *run, json_object *checks)
{
	if (run->signal)
		return "interrupted";
	for_each_element(check, i, checks)
		if (member_is(check, "result", "failed"))
			return "failed";
	return "passed";
}

json_object *report_finished(const struct scenario_run *run)
{
	json_object *checks = checks_evaluate(run);
	json_object *report = report_begin(run, run_verdict(run, checks));

	json_add_number(report, "elapsed_ns", run->ended);
	json_add_known(report, "status", run->status >= 0, run->status);
	json_add_bool(report, "complete", !run->stats.lost);
	json_add_bool(report, "disarmed", run->disarmed);
	json_object_object_add(report, "expectations", checks);
	add_rules(json_add_array(report, "rules"), run);
	add_timeline(json_add_array(report, "timeline"), run);
	qp_add_json(json_add_object(report, "totals"), &run->stats.totals, QP_COUNTS);
	json_object_object_add(report, "qps", json_object_get(run->stats.affected_qps) ?:
					      checked(json_object_new_array()));
	return report;
}
