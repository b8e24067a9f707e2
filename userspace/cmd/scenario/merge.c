// SPDX-License-Identifier: GPL-2.0
/*
 * This file merges the reports of many runs into one verdict and one timeline. The verdict means
 * something only if the runs belong together, so that is checked first.
 */
#include "report.h"
#include "scenario.h"

static bool members_equal(json_object *a, json_object *b, const char *key)
{
	return json_object_equal(member(a, key), member(b, key));
}

/* The selectors and the seed are left out, because they differ from host to host. */
static void print_fault(char buffer[RF_LINE_MAX], json_object *rule)
{
	struct rf_text text = rf_text_in(buffer, RF_LINE_MAX);
	const char *line = string_member(rule, "rule");
	struct rf_error error;
	struct rf_rule parsed;

	if (!rf_rule_parse(&parsed, line, strlen(line), &error)) {
		rf_text_add(&text, "%s", line);
		return;
	}
	parsed.selection = (struct rf_selection){};
	parsed.triggers.given &= ~BIT(RF_TRIG_SEED);
	rf_rule_print(&text, &parsed);
}

static bool same_parameter_names(json_object *a, json_object *b)
{
	if (!json_object_is_type(a, json_type_object) || !json_object_is_type(b, json_type_object))
		return json_object_equal(a, b);
	json_object_object_foreach(a, name, value)
		if (value && !member(b, name))
			return false;
	return json_object_object_length(a) == json_object_object_length(b);
}

static bool same_rules(json_object *a, json_object *b)
{
	char fault[RF_LINE_MAX], others[RF_LINE_MAX];
	json_object *other;

	for_each_element(rule, i, member(a, "rules")) {
		other = json_object_array_get_idx(member(b, "rules"), i);
		if (!other || !members_equal(rule, other, "name"))
			return false;
		print_fault(fault, rule);
		print_fault(others, other);
		if (members_equal(a, b, "parameters") && strcmp(fault, others) != 0)
			return false;
	}
	return json_object_array_length(member(a, "rules")) ==
	       json_object_array_length(member(b, "rules"));
}

static bool same_checks(json_object *a, json_object *b)
{
	json_object *checks = member(b, "expectations");

	for_each_element(check, i, member(a, "expectations"))
		if (members_equal(a, b, "parameters") &&
		    !members_equal(check, json_object_array_get_idx(checks, i), "expect"))
			return false;
	return json_object_array_length(member(a, "expectations")) ==
	       json_object_array_length(checks);
}

/*
 * The checksum is optional in a report. Without it, the rules and checks are compared instead. Only
 * a run that passed lists all of them, and a parameter can change any word in them.
 */
static bool same_text(json_object *a, json_object *b)
{
	for_each_section(id) {
		const char *key = sections[id].checksum_key;

		if (member(a, key) && member(b, key) && !members_equal(a, b, key))
			return false;
	}
	if (member(a, "checksum") && member(b, "checksum"))
		return members_equal(a, b, "checksum");
	if (!same_parameter_names(member(a, "parameters"), member(b, "parameters")))
		return false;
	if (!member_is(a, "verdict", "passed") || !member_is(b, "verdict", "passed"))
		return true;
	/* Versions of rdmafault that write no checksum also have different built-in checks. */
	return same_rules(a, b) &&
	       (member(a, "checksum") || member(b, "checksum") || same_checks(a, b));
}

/* Return: why the run's checks contradict its verdict "passed", or NULL. */
static const char *find_contradiction(json_object *run)
{
	bool any = false;

	if (!member_is(run, "verdict", "passed"))
		return NULL;
	for_each_element(check, i, member(run, "expectations")) {
		if (!member_is(check, "result", "passed") && !member_is(check, "result", "skipped"))
			return "the verdict is 'passed', but one of its checks did not pass";
		any |= member_is(check, "result", "passed");
	}
	return any ? NULL : "the verdict is 'passed', but none of its checks passed";
}

static bool is_repeated(json_object *runs, size_t index)
{
	json_object *run = json_object_array_get_idx(runs, index);

	while (index--) {
		json_object *other = json_object_array_get_idx(runs, index);

		if (members_equal(run, other, "host") && json_object_equal(run, other))
			return true;
	}
	return false;
}

/* This compares the unchanged reports in @runs, and adds any failure to @result. */
static void check_run(json_object *result, json_object *runs, size_t index, bool any_faults)
{
	json_object *run = json_object_array_get_idx(runs, index);
	json_object *first = json_object_array_get_idx(runs, 0);
	const char *host = string_member(first, "host");

	if (!members_equal(run, first, "scenario"))
		run_add_failure(result, "the same scenario ran",
				temp_format("this host ran %s, but %s ran %s",
					    string_member(run, "scenario"), host,
					    string_member(first, "scenario")));
	else if (run_is_cure(run) != run_is_cure(first))
		run_add_failure(result, "the same scenario ran",
				temp_format("this host ran %s --cure, but %s did not",
					    run_is_cure(run) ? "with" : "without", host));
	else if (!same_text(run, first))
		run_add_failure(result, "the same scenario ran",
				temp_format("%s ran a scenario with the same name but different content",
					    host));
	if (any_faults && run_is_control(run))
		run_add_failure(result, "the faults were on",
				"this run used --no-faults, but other runs did not");
	if (is_repeated(runs, index))
		run_add_failure(result, "the run is counted once", "this report was given twice");
	if (find_contradiction(run))
		run_add_failure(result, "the verdict follows from the checks",
				find_contradiction(run));
}

/* This adds a failed check to each of @runs that does not belong with the first. */
static void runs_check(json_object *runs, bool any_faults)
{
	json_object *unchanged = NULL;

	if (json_object_deep_copy(runs, &unchanged, NULL))
		die(STATUS_REFUSED, "out of memory");
	for_each_element(run, i, runs)
		check_run(run, unchanged, i, any_faults);
}

static bool has_run(json_object *runs, const char *host)
{
	for_each_element(run, i, runs)
		if (member_is(run, "host", host))
			return true;
	return false;
}

static void add_missing(json_object *runs, const char *hosts)
{
	char *rest = checked(strdup(hosts)), *host;

	while ((host = strsep(&rest, ", "))) {
		json_object *run;

		if (!*host || has_run(runs, host))
			continue;
		run = json_append_object(runs);
		json_add_string(run, "host", host);
		json_add_string(run, "verdict", "missing");
		json_add_array(run, "expectations");
		run_add_failure(run, "the host reported", "this host has no report");
		json_add_array(run, "rules");
		json_add_array(run, "timeline");
	}
}

static void merge_timelines(json_object *timeline, json_object *runs)
{
	for_each_element(run, i, runs) {
		for_each_element(event, j, member(run, "timeline")) {
			json_add_string(event, "host", string_member(run, "host"));
			json_object_array_add(timeline, json_object_get(event));
		}
	}
	timeline_sort(timeline, "time");
}

/* @hosts is a comma-separated list of hosts that must have a report. */
json_object *reports_merge(char **paths, size_t count, const char *hosts)
{
	json_object *merged = checked(json_object_new_object());
	json_object *runs = checked(json_object_new_array());
	size_t passed = 0, controls = 0, cures = 0;

	array_for_each(path, paths, count) {
		json_object *run = report_load(*path);

		json_object_object_del(run, "qps");
		json_object_array_add(runs, run);
		controls += run_is_control(run);
		cures += run_is_cure(run);
	}
	runs_check(runs, controls < count);
	add_missing(runs, hosts);
	for_each_element(run, i, runs)
		passed += member_is(run, "verdict", "passed");

	json_add_string(merged, "verdict",
			passed && passed == json_object_array_length(runs) ? "passed" : "failed");
	json_add_number(merged, "passed", passed);
	json_add_bool(merged, "faults", !controls || controls < count);
	json_add_bool(merged, "cure", cures && cures == count);
	json_object_object_add(merged, "runs", runs);
	merge_timelines(json_add_array(merged, "timeline"), runs);
	return merged;
}
