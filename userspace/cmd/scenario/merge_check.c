// SPDX-License-Identifier: GPL-2.0
/* Whether the runs of a merged report belong together, and so prove something. */
#include "report.h"

/*
 * Of a scenario's text, without comments and white space, which may change on the way
 * to a host, as when Ansible copies it.
 */
u32 scenario_checksum(const char *text, size_t len)
{
	bool in_comment = false;
	u32 crc = 0;
	size_t i;

	for (i = 0; i < len; i++) {
		u8 byte = text[i];

		in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
		if (!in_comment && !isspace(byte))
			crc = crc32_le(crc, &byte, 1);
	}
	return crc;
}

bool run_is_control(json_object *run)
{
	return member(run, "faults") && !json_object_get_boolean(member(run, "faults"));
}

static bool members_equal(json_object *a, json_object *b, const char *key)
{
	return json_object_equal(member(a, key), member(b, key));
}

/* Without its selectors and its seed, which differ from host to host. */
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
	json_object *rule, *other;
	size_t i;

	for_each_element(rule, i, member(a, "rules")) {
		other = json_object_array_get_idx(member(b, "rules"), i);
		if (!other || !members_equal(rule, other, "name"))
			return false;
		print_fault(fault, rule);
		print_fault(others, other);
		if (members_equal(a, b, "parameters") && strcmp(fault, others) != 0)
			return false;
	}
	return i == json_object_array_length(member(b, "rules"));
}

static bool same_checks(json_object *a, json_object *b)
{
	json_object *checks = member(b, "expectations"), *check;
	size_t i;

	for_each_element(check, i, member(a, "expectations"))
		if (members_equal(a, b, "parameters") &&
		    !members_equal(check, json_object_array_get_idx(checks, i), "expect"))
			return false;
	return i == json_object_array_length(checks);
}

/*
 * A report need not have a checksum. Then its rules and checks tell, but only those
 * of a run that passed are complete, and a parameter can change any word of them.
 */
static bool same_text(json_object *a, json_object *b)
{
	if (member(a, "checksum") && member(b, "checksum"))
		return members_equal(a, b, "checksum");
	if (!same_parameter_names(member(a, "parameters"), member(b, "parameters")))
		return false;
	if (!member_is(a, "verdict", "passed") || !member_is(b, "verdict", "passed"))
		return true;
	/* Versions that differ in having a checksum also differ in the checks of every run. */
	return same_rules(a, b) &&
	       (member(a, "checksum") || member(b, "checksum") || same_checks(a, b));
}

/* Return: what speaks against the run's own "passed", or NULL. */
static const char *find_contradiction(json_object *run)
{
	json_object *check;
	bool any = false;
	size_t i;

	if (!member_is(run, "verdict", "passed"))
		return NULL;
	for_each_element(check, i, member(run, "expectations")) {
		if (!member_is(check, "result", "passed") && !member_is(check, "result", "skipped"))
			return "it says 'passed', but one of its checks did not pass";
		any |= member_is(check, "result", "passed");
	}
	return any ? NULL : "it says 'passed', but none of its checks passed";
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

/* Takes over @detail. */
static void add_failure(json_object *failures, size_t index, const char *expect, char *detail)
{
	json_object *failure = json_append_object(failures);

	json_add_number(failure, "run", index);
	json_add_string(failure, "expect", expect);
	json_add_string(failure, "detail", detail);
	free(detail);
}

static void check_run(json_object *failures, json_object *runs, size_t index, bool any_faults)
{
	json_object *run = json_object_array_get_idx(runs, index);
	json_object *first = json_object_array_get_idx(runs, 0);
	const char *host = string_member(first, "host");

	if (!members_equal(run, first, "scenario"))
		add_failure(failures, index, "the same scenario ran",
			    format_string("it ran %s, and %s ran %s",
					  string_member(run, "scenario"), host,
					  string_member(first, "scenario")));
	else if (!same_text(run, first))
		add_failure(failures, index, "the same scenario ran",
			    format_string("its scenario has the name of %s's, but another text", host));
	if (any_faults && run_is_control(run))
		add_failure(failures, index, "the faults were on",
			    format_string("it ran with --no-faults, and other runs did not"));
	if (is_repeated(runs, index))
		add_failure(failures, index, "the run is counted once",
			    format_string("its report is given twice"));
	if (find_contradiction(run))
		add_failure(failures, index, "the verdict follows from the checks",
			    format_string("%s", find_contradiction(run)));
}

void run_add_failure(json_object *run, const char *expect, const char *detail)
{
	json_object *check = json_append_object(member(run, "expectations"));

	json_add_string(check, "expect", expect);
	json_add_string(check, "result", "failed");
	json_add_string(check, "detail", detail);
	if (member_is(run, "verdict", "passed"))
		json_add_string(run, "verdict", "failed");
}

/* Fails each of @runs that does not belong with the first, with a check that says why. */
void runs_check(json_object *runs)
{
	json_object *failures = checked(json_object_new_array()), *run, *failure;
	bool any_faults = false;
	size_t i;

	for_each_element(run, i, runs)
		any_faults |= !run_is_control(run);
	/* All are compared as they were loaded, and only then changed. */
	for_each_element(run, i, runs)
		check_run(failures, runs, i, any_faults);
	for_each_element(failure, i, failures)
		run_add_failure(json_object_array_get_idx(runs, number_member(failure, "run")),
				string_member(failure, "expect"), string_member(failure, "detail"));
	json_object_put(failures);
}
