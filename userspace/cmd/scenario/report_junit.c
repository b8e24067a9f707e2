// SPDX-License-Identifier: GPL-2.0
/* The JUnit XML has a test suite for each run, and a test case for each check. */
#include "report.h"

const struct outfile_kind junit_kind = {
	.name = "a JUnit file from rdmafault",
	.pattern = "^<\\?xml [^>]*>\n<testsuites name=\"rdmafault\">",
	.is_verdict = true,
};

static const char *xml(const char *untrusted)
{
	return markup_text(temp_text(printable(untrusted)), "<>&\"");
}

static void print_property(FILE *stream, const char *name, json_object *value)
{
	if (value)
		fprintf(stream, "      <property name=\"%s\" value=\"%s\"/>\n", xml(name),
			xml(json_object_get_string(value)));
}

/* The properties hold everything that is needed to replay the run. */
static void print_properties(FILE *stream, json_object *run)
{
	static const char *const keys[] = {
		"seed", "host", "selectors", "command", "faults", "plane", "plane_reason",
		"without_wire", "cure"
	};
	json_object *parameters = member(run, "parameters");

	fputs("    <properties>\n", stream);
	array_for_all(key, keys)
		print_property(stream, *key, member(run, *key));
	if (json_object_is_type(parameters, json_type_object)) {
		json_object_object_foreach(parameters, name, value)
			print_property(stream, temp_format("param.%s", name), value);
	}
	for_each_element(rule, i, member(run, "rules"))
		print_property(stream, temp_format("rule.%zu", i + 1), member(rule, "rule"));
	fputs("    </properties>\n", stream);
}

static void print_case(FILE *stream, const char *suite, json_object *check)
{
	fprintf(stream, "    <testcase classname=\"%s\" name=\"%s\"", xml(suite),
		xml(string_member(check, "expect")));
	if (member_is(check, "result", "passed"))
		fputs("/>\n", stream);
	else
		fprintf(stream, "><%s message=\"%s%s\"/></testcase>\n",
			member_is(check, "result", "skipped") ? "skipped" : "failure",
			member(check, "found") ? "found " : "",
			xml(string_member(check, "detail")));
}

static void print_suite(FILE *stream, json_object *run)
{
	char *name = format_string("%s.%s%s%s", string_member(run, "scenario") ?: "scenario",
				   string_member(run, "host"), run_is_cure(run) ? ".cure" : "",
				   run_is_control(run) ? ".no-faults" : "");
	json_object *checks = member(run, "expectations");
	size_t count = json_object_array_length(checks), passed = 0, skipped = 0;

	for_each_element(check, i, checks) {
		passed += member_is(check, "result", "passed");
		skipped += member_is(check, "result", "skipped");
	}
	fprintf(stream, "  <testsuite name=\"%s\" hostname=\"%s\"", xml(name),
		xml(string_member(run, "host")));
	fprintf(stream, " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\"", count,
		count - passed - skipped, skipped);
	fprintf(stream, " time=\"%.3f\">\n",
		(double)number_member(run, "elapsed_ns") / NSEC_PER_SEC);
	print_properties(stream, run);
	for_each_element(check, i, checks)
		print_case(stream, name, check);
	fputs("  </testsuite>\n", stream);
	free(name);
}

void junit_print(json_object *report_or_merged, FILE *stream)
{
	json_object *runs = member(report_or_merged, "runs");

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", stream);
	fputs("<testsuites name=\"rdmafault\">\n", stream);
	if (runs) {
		for_each_element(run, i, runs)
			print_suite(stream, run);
	} else {
		print_suite(stream, report_or_merged);
	}
	fputs("</testsuites>\n", stream);
}
