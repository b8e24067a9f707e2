// SPDX-License-Identifier: GPL-2.0
/* This file prints reports as text. */
#include "report.h"
#include "scenario.h"

static void print_members(FILE *stream, json_object *array, const char *const *headers,
			  const char *const *keys)
{
	if (!json_object_array_length(array))
		return;
	table_print_members(stream, array, headers, keys);
	fputc('\n', stream);
}

static const char *mode_text(json_object *report_or_merged)
{
	bool control = run_is_control(report_or_merged);

	return temp_format("%s%s", run_is_cure(report_or_merged) ? " (with --cure)" : "",
			   control ? " (control run with --no-faults)" : "");
}

const char *plane_sentence(json_object *report_or_plan)
{
	const char *reason = string_member(report_or_plan, "plane_reason");
	const char *note = "";

	for_each_section(id)
		if (json_object_get_boolean(member(report_or_plan, sections[id].key)))
			note = temp_format("\nThe rules and expectations are those below '%s %s'.",
					   sections[id].words[0], sections[id].words[1]);
	return temp_format("Plane: %s%s.%s", string_member(report_or_plan, "plane"),
			   reason ? temp_format(" (%s)", temp_text(printable(reason))) : "", note);
}

void report_print(json_object *report, FILE *stream)
{
	fprintf(stream, "\n%s\n\n", plane_sentence(report));
	print_members(stream, member(report, "rules"),
		      WORDS(">LINE", "NAME", ">MATCHED", ">FIRED", "RULE"),
		      WORDS("line", "name", "matched", "fired", "rule"));
	print_members(stream, member(report, "expectations"), WORDS("RESULT", "EXPECTED", "FOUND"),
		      WORDS("result", "expect", "detail"));
	fprintf(stream, "%s: %s after %s%s. To replay, add: --seed %llu --host %s\n",
		temp_text(printable(string_member(report, "scenario"))),
		string_member(report, "verdict"),
		temp_text(format_duration(number_member(report, "elapsed_ns"))),
		mode_text(report), number_member(report, "seed"),
		temp_text(escaped(string_member(report, "host"))));
}

static void print_timeline(json_object *timeline, FILE *stream)
{
	struct table table;

	if (!json_object_array_length(timeline))
		return;
	table_begin(&table, WORDS("TIME", "HOST", "EVENT", "DETAIL"));
	for_each_element(event, i, timeline) {
		double seconds = json_object_get_double(member(event, "time"));

		/* Milliseconds are enough, because the hosts' clocks agree no better than that. */
		table_add(&table, "%.12s",
			  seconds > 0 && seconds < U32_MAX ? clock_text(seconds * 1e9 + 1e3) : "-");
		table_add_member(&table, event, "host");
		table_add_member(&table, event, "event");
		table_add_member(&table, event, "detail");
	}
	table_print(&table, stream);
	fputc('\n', stream);
}

static void print_failures(json_object *runs, FILE *stream)
{
	struct table table = {};

	for_each_element(run, i, runs) {
		for_each_element(check, j, member(run, "expectations")) {
			if (!member_is(check, "result", "failed"))
				continue;
			if (!table.columns)
				table_begin(&table, WORDS("HOST", "FAILED", "FOUND"));
			table_add_member(&table, run, "host");
			table_add_member(&table, check, "expect");
			table_add_member(&table, check, "detail");
		}
	}
	table_print(&table, stream);
	if (table.columns)
		fputc('\n', stream);
}

void merged_print(json_object *merged, FILE *stream)
{
	json_object *runs = member(merged, "runs");

	print_timeline(member(merged, "timeline"), stream);
	print_members(stream, runs,
		      WORDS("HOST", "SCENARIO", "PLANE", ">SEED", "DISARMED", "VERDICT"),
		      WORDS("host", "scenario", "plane", "seed", "disarmed", "verdict"));
	print_failures(runs, stream);
	fprintf(stream, "%s: %llu of %zu runs passed%s\n", string_member(merged, "verdict"),
		number_member(merged, "passed"), json_object_array_length(runs),
		mode_text(merged));
}
