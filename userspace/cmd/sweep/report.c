// SPDX-License-Identifier: GPL-2.0
/* This file formats a sweep's results as JSON, text and TAP. */
#include "sweep.h"

#define UNREACHED_LISTED 20
#define REACHED "a position was reached"

const struct outfile_kind sweep_report_kind = {
	.name = "a sweep's report",
	.keys = WORDS("positions", "findings", "results"),
	.is_verdict = true,
};

/* Other programs write TAP too, so our file is recognised by the name of its first test. */
const struct outfile_kind tap_kind = {
	.name = "a sweep's TAP file",
	.pattern = "^TAP version 13\n1\\.\\.(0\n$|[0-9]+\n(not )?ok 1 - "
		   "([^\n]* nth [0-9]+|" REACHED "))",
	.is_verdict = true,
};

static bool outcome_is(json_object *result, const char *outcome)
{
	return member_is(result, "outcome", outcome);
}

/* The report takes its own references to the objects in @plan and @results. */
json_object *report_build(json_object *plan, json_object *results)
{
	json_object *report = json_new_report();
	json_object *findings = checked(json_object_new_array());
	json_object *unreached = checked(json_object_new_array());
	size_t passed = 0;

	for_each_element(result, i, results) {
		if (outcome_is(result, "finding"))
			json_object_array_add(findings, json_object_get(result));
		else if (outcome_is(result, "unreached"))
			json_object_array_add(unreached, json_object_get(member(result, "rule")));
		else
			passed++;
	}
	json_object_object_foreach(plan, key, value)
		json_object_object_add(report, key, json_object_get(value));
	json_add_number(report, "passed", passed);
	json_object_object_add(report, "findings", findings);
	json_object_object_add(report, "unreached", unreached);
	json_object_object_add(report, "results", json_object_get(results));
	return report;
}

/* Output from the workload or the kernel may contain terminal control codes, which are replaced. */
static void print_lines(FILE *stream, const char *prefix, const char *text)
{
	while (text && *text) {
		fputs(prefix, stream);
		for (; *text && *text != '\n'; text++)
			fputc(isprint((u8)*text) ? *text : isspace((u8)*text) ? ' ' : '?', stream);
		text += *text == '\n';
		fputc('\n', stream);
	}
}

static void print_problems(FILE *stream, const char *indent, json_object *result)
{
	if (!outcome_is(result, "finding"))
		return;
	for_each_element(problem, i, member(result, "problems"))
		print_lines(stream, temp_format("%s%s: ", indent, string_member(problem, "kind")),
			    string_member(problem, "detail"));
}

void report_text(json_object *report, FILE *stream)
{
	json_object *findings = member(report, "findings");
	json_object *unreached = member(report, "unreached");
	size_t unreached_count = json_object_array_length(unreached);

	for_each_element(element, i, findings) {
		fprintf(stream, "FINDING  %s\n", string_member(element, "rule"));
		print_problems(stream, "    ", element);
		print_lines(stream, "    | ", string_member(element, "output"));
	}
	for_each_element(rule, i, unreached)
		if (i < UNREACHED_LISTED)
			fprintf(stream, "not reached  %s\n", json_object_get_string(rule));
	if (unreached_count > UNREACHED_LISTED)
		fprintf(stream, "and %zu more positions not reached\n",
			unreached_count - UNREACHED_LISTED);
	fprintf(stream, "%llu of %llu positions", number_member(report, "sampled"),
		number_member(report, "positions"));
	if (number_member(report, "sampled") < number_member(report, "positions"))
		fprintf(stream, " (--seed %llu)", number_member(report, "seed"));
	fprintf(stream, ": %llu runs passed, %zu with findings, %zu not reached\n",
		number_member(report, "passed"), json_object_array_length(findings),
		unreached_count);
}

void report_tap(json_object *report, FILE *stream)
{
	json_object *results = member(report, "results");
	size_t count = json_object_array_length(results);
	/* A TAP file with no tests, or only skipped ones, would count as a pass. */
	bool tried_nothing = count == json_object_array_length(member(report, "unreached"));

	fprintf(stream, "TAP version 13\n1..%zu\n", count + tried_nothing);
	for_each_element(result, i, results) {
		fprintf(stream, "%sok %zu - %s%s\n", outcome_is(result, "finding") ? "not " : "",
			i + 1, string_member(result, "rule"),
			outcome_is(result, "unreached") ? " # SKIP not reached" : "");
		print_problems(stream, "# ", result);
	}
	if (tried_nothing)
		fprintf(stream, "not ok %zu - " REACHED "\n", count + 1);
}
