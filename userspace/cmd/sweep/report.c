// SPDX-License-Identifier: GPL-2.0
/* This file formats a sweep's results as JSON, text and TAP. */
#include "sweep.h"

#define UNREACHED_LISTED 20
#define INDENT "    "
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

/* This puts @findings, and takes its own references to the objects in @plan and @results. */
json_object *report_build(json_object *plan, json_object *results, json_object *findings)
{
	json_object *report = json_new_report(), *confirmed, *unconfirmed, *unreached;
	size_t passed = 0;

	json_add_members(report, plan);
	json_add_number(report, "passed", 0);
	confirmed = json_add_array(report, "findings");
	unconfirmed = json_add_array(report, "unconfirmed");
	unreached = json_add_array(report, "unreached");
	json_object_object_add(report, "results", json_object_get(results));

	stack_add_source_lines(findings);
	for_each_element(finding, i, findings)
		json_object_array_add(member(finding, "why_not") ? unconfirmed : confirmed,
				      json_object_get(finding));
	for_each_element(result, i, results) {
		if (outcome_is(result, "unreached"))
			json_object_array_add(unreached, json_object_get(member(result, "rule")));
		passed += outcome_is(result, "passed");
	}
	json_add_number(report, "passed", passed);
	json_object_put(findings);
	return report;
}

/* A sweep in which no run passed has proved nothing. A kernel's report counts even unconfirmed. */
bool report_fails(json_object *report)
{
	for_each_element(finding, i, member(report, "unconfirmed"))
		if (problem_is_kernel_report(result_main_problem(finding)) &&
		    !member(member(report, "without_fault"), string_member(finding, "title")))
			return true;
	return json_object_array_length(member(report, "findings")) ||
	       !number_member(report, "passed") || is_true(report, "workload_broke");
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

static void print_field(FILE *stream, const char *indent, const char *name, const char *text)
{
	print_lines(stream, temp_format("%s%s: ", indent, name), text);
}

static void print_problems(FILE *stream, const char *indent, json_object *result)
{
	for_each_element(problem, i, member(result, "problems"))
		print_field(stream, indent, string_member(problem, "kind"),
			    string_member(problem, "detail"));
}

/* A search's finding is headed by its title, because several rules may have caused it. */
void report_print_finding(json_object *finding, const char *label, FILE *stream)
{
	json_object *also = member(finding, "also");
	const char *source = string_member(finding, "source");

	print_lines(stream, temp_format("%s  ", label),
		    string_member(finding, also ? "title" : "rule"));
	if (also)
		print_field(stream, INDENT, "fault", string_member(finding, "rule"));
	print_problems(stream, INDENT, finding);
	print_lines(stream, INDENT "| ", string_member(finding, "output"));
	if (member(finding, "site"))
		print_field(stream, INDENT, "site",
			    temp_format("%s [%s]%s%s", string_member(finding, "site"),
					string_member(finding, "module"), source ? "  " : "",
					source ?: ""));
	print_field(stream, INDENT, "not confirmed", string_member(finding, "why_not"));
	print_field(stream, INDENT, "replay", string_member(finding, "replay"));
	if (also && json_object_array_length(also))
		fprintf(stream, INDENT "also at %zu other position%s\n",
			json_object_array_length(also),
			json_object_array_length(also) > 1 ? "s" : "");
	if (!member(finding, "why_not"))
		for_each_element(line, i, member(finding, "evidence"))
			print_lines(stream, INDENT "> ", json_object_get_string(line));
}

static void print_search_summary(json_object *report, FILE *stream)
{
	json_object *coverage = member(report, "coverage");
	u64 seconds = number_member(report, "duration_ns") / NSEC_PER_SEC;

	json_object_object_foreach(member(report, "without_fault"), title, problem)
		if (problem)
			print_field(stream, "", "even without a fault", title);
	if (coverage)
		fprintf(stream, "error paths: %llu of %llu reached, %llu of them without faults; see %s\n",
			number_member(coverage, "error_paths_reached"),
			number_member(coverage, "error_paths"),
			number_member(coverage, "error_paths_without_faults"),
			temp_text(printable(string_member(coverage, "list"))));
	if (number_member(report, "unscanned"))
		fprintf(stream, "%llu runs were not checked by kmemleak, because a reboot came first\n",
			number_member(report, "unscanned"));
	fprintf(stream, "%llu of %llu planned runs in %llum%02llus (--seed %llu): %llu passed, %zu not reached; %zu findings, %zu unconfirmed\n",
		number_member(report, "sampled"), number_member(report, "planned"), seconds / 60,
		seconds % 60, number_member(report, "seed"), number_member(report, "passed"),
		json_object_array_length(member(report, "unreached")),
		json_object_array_length(member(report, "findings")),
		json_object_array_length(member(report, "unconfirmed")));
}

static void print_positions_summary(json_object *report, FILE *stream)
{
	json_object *unreached = member(report, "unreached");
	size_t unreached_count = json_object_array_length(unreached);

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
		number_member(report, "passed"),
		json_object_array_length(member(report, "findings")), unreached_count);
}

void report_text(json_object *report, FILE *stream)
{
	for_each_element(finding, i, member(report, "findings"))
		report_print_finding(finding, "FINDING", stream);
	for_each_element(finding, i, member(report, "unconfirmed"))
		report_print_finding(finding, "unconfirmed", stream);
	if (member(report, "workload"))
		print_search_summary(report, stream);
	else
		print_positions_summary(report, stream);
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
			outcome_is(result, "unreached") ? " # SKIP not reached" :
			outcome_is(result, "unconfirmed") ? " # SKIP not confirmed" : "");
		print_problems(stream, "# ", result);
	}
	if (tried_nothing)
		fprintf(stream, "not ok %zu - " REACHED "\n", count + 1);
}
