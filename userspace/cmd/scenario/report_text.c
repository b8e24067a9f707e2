// SPDX-License-Identifier: GPL-2.0
/* This file prints reports as text. */
#include "report.h"

static bool is_control_char(const u8 *c)
{
	return *c < ' ' || *c == 0x7f || (*c == 0xc2 && c[1] < 0xa0);
}

/*
 * Return: a copy in valid UTF-8, with '?' for each character that a terminal would act on or that
 * XML forbids. The caller frees it.
 */
char *printable(const char *untrusted)
{
	char *text = as_utf8(untrusted ?: ""), *to;
	const u8 *from;

	for (from = (u8 *)text, to = text; *from; to++) {
		size_t skip = is_control_char(from) ? 1 + (*from == 0xc2) :
			      *from == 0xef && from[1] == 0xbf && from[2] >= 0xbe ? 3 : 0;

		*to = skip ? '?' : *from;
		from += skip ?: 1;
	}
	*to = '\0';
	return text;
}

static void add_member(struct table *table, json_object *object, const char *key)
{
	table_take(table, printable(string_member(object, key) ?: "-"));
}

static void print_members(FILE *stream, json_object *array, const char *const *headers,
			  const char *const *keys)
{
	json_object *element;
	struct table table;
	size_t i, key;

	if (!json_object_array_length(array))
		return;
	table_begin(&table, headers);
	for_each_element(element, i, array)
		for (key = 0; headers[key]; key++)
			add_member(&table, element, keys[key]);
	table_print(&table, stream);
	fputc('\n', stream);
}

static const char *control_text(json_object *report_or_merged)
{
	return run_is_control(report_or_merged) ? " (control run with --no-faults)" : "";
}

void report_print(json_object *report, FILE *stream)
{
	fputc('\n', stream);
	print_members(stream, member(report, "rules"),
		      WORDS(">LINE", "NAME", ">MATCHED", ">FIRED", "RULE"),
		      WORDS("line", "name", "matched", "fired", "rule"));
	print_members(stream, member(report, "expectations"), WORDS("RESULT", "EXPECTED", "FOUND"),
		      WORDS("result", "expect", "detail"));
	fprintf(stream, "%s: %s after %s%s. To replay, add: --seed %llu --host %s\n",
		temp_text(printable(string_member(report, "scenario"))),
		string_member(report, "verdict"),
		temp_text(format_duration(number_member(report, "elapsed_ns"))),
		control_text(report), number_member(report, "seed"),
		temp_text(escaped(string_member(report, "host"))));
}

static void print_timeline(json_object *timeline, FILE *stream)
{
	json_object *event;
	struct table table;
	size_t i;

	if (!json_object_array_length(timeline))
		return;
	table_begin(&table, WORDS("TIME", "HOST", "EVENT", "DETAIL"));
	for_each_element(event, i, timeline) {
		double seconds = json_object_get_double(member(event, "time"));

		/* Milliseconds are enough, because the hosts' clocks agree no better than that. */
		table_add(&table, "%.12s",
			  seconds > 0 && seconds < U32_MAX ? clock_text(seconds * 1e9 + 1e3) : "-");
		add_member(&table, event, "host");
		add_member(&table, event, "event");
		add_member(&table, event, "detail");
	}
	table_print(&table, stream);
	fputc('\n', stream);
}

static void print_failures(json_object *runs, FILE *stream)
{
	json_object *failures = checked(json_object_new_array()), *run, *check;
	size_t i, j;

	for_each_element(run, i, runs) {
		for_each_element(check, j, member(run, "expectations")) {
			json_object *failure;

			if (!member_is(check, "result", "failed"))
				continue;
			failure = json_append_object(failures);
			json_add_string(failure, "host", string_member(run, "host"));
			json_add_string(failure, "expect", string_member(check, "expect"));
			json_add_string(failure, "detail", string_member(check, "detail"));
		}
	}
	print_members(stream, failures, WORDS("HOST", "FAILED", "FOUND"),
		      WORDS("host", "expect", "detail"));
	json_object_put(failures);
}

void merged_print(json_object *merged, FILE *stream)
{
	json_object *runs = member(merged, "runs");

	print_timeline(member(merged, "timeline"), stream);
	print_members(stream, runs, WORDS("HOST", "SCENARIO", ">SEED", "DISARMED", "VERDICT"),
		      WORDS("host", "scenario", "seed", "disarmed", "verdict"));
	print_failures(runs, stream);
	fprintf(stream, "%s: %llu of %zu runs passed%s\n", string_member(merged, "verdict"),
		number_member(merged, "passed"), json_object_array_length(runs),
		control_text(merged));
}
