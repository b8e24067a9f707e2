// SPDX-License-Identifier: GPL-2.0
/* This file loads reports, and has the helpers that writing and merging them share. */
#include "report.h"

#define REPORT_BYTES_MAX (64 << 20)

const struct outfile_kind run_report_kind = {
	.name = "the report of a scenario's run",
	.keys = WORDS("report", "scenario", "verdict"),
	.is_verdict = true,
};

const struct outfile_kind merged_report_kind = {
	.name = "a merged report",
	.keys = WORDS("verdict", "passed", "runs"),
	.is_verdict = true,
};

/* Return: the first of @keys that is not a string, or NULL. */
static const char *missing_strings(json_object *object, const char *const *keys)
{
	while (*keys && json_object_is_type(member(object, *keys), json_type_string))
		keys++;
	return *keys;
}

static const char *missing_array(json_object *report, const char *key, const char *const *strings)
{
	json_object *array = member(report, key);
	size_t i;

	if (!json_object_is_type(array, json_type_array))
		return key;
	for (i = 0; i < json_object_array_length(array); i++)
		if (missing_strings(json_object_array_get_idx(array, i), strings))
			return key;
	return NULL;
}

/* A file with several reports is refused, because all but the first would be ignored. */
static json_object *load_json(const char *path)
{
	char *data = checked(malloc(REPORT_BYTES_MAX + 1));
	FILE *stream = fopen(path, "re");
	size_t len = stream ? fread(data, 1, REPORT_BYTES_MAX + 1, stream) : 0;
	json_object *object;

	if (!stream || ferror(stream))
		die(STATUS_USAGE, "cannot read %s: %s", path, strerror(errno));
	fclose(stream);
	if (len > REPORT_BYTES_MAX)
		die(STATUS_USAGE, "%s is not a report: it is larger than 64 MiB", path);
	if (!len)
		die(STATUS_USAGE, "%s is empty: the run that should have written it did not start", path);
	object = json_parse_whole(data, len);
	if (!object)
		die(STATUS_USAGE, "%s is not complete JSON, or holds more than one report; give the file that 'scenario run --report' wrote",
		    path);
	free(data);
	return object;
}

/* The result has every key that the text and JUnit forms need. The caller puts it. */
json_object *report_load(const char *path)
{
	json_object *report = load_json(path);
	const char *missing;

	if (number_member(report, "report") > REPORT_FORMAT)
		die(STATUS_USAGE, "%s has a newer format than this rdmafault can read; upgrade rdmafault",
		    path);
	missing = (number_member(report, "report") ? NULL : "report") ?:
	       missing_strings(report, WORDS("scenario", "host", "verdict")) ?:
	       missing_array(report, "expectations", WORDS("expect", "result", "detail")) ?:
	       missing_array(report, "rules", WORDS("rule")) ?:
	       missing_array(report, "timeline", WORDS("event"));
	if (missing)
		die(STATUS_USAGE, "%s is not the report of a single run: its key '%s' is missing or invalid",
		    path, missing);
	return report;
}

/*
 * Reports store this checksum, so it must never change. It skips comments and white space,
 * which may change on the way to a host, for example when Ansible copies the file.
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

/* A control run is one with --no-faults. */
bool run_is_control(json_object *run)
{
	return member(run, "faults") && !json_object_get_boolean(member(run, "faults"));
}

bool run_is_cure(json_object *run)
{
	return json_object_get_boolean(member(run, "cure"));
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

struct sort_entry {
	json_object *event;
	double time;
	size_t order;
};

static int compare_entries(const void *first, const void *second)
{
	const struct sort_entry *a = first, *b = second;

	return COMPARE(a->time, b->time) ?: COMPARE(a->order, b->order);
}

/* This sorts the events by their member @key. Events with the same time keep their order. */
void timeline_sort(json_object *timeline, const char *key)
{
	size_t count = json_object_array_length(timeline);
	struct sort_entry *entries = checked(calloc(count + 1, sizeof(*entries)));

	for_each_element(event, i, timeline)
		entries[i] = (struct sort_entry){
			json_object_get(event), json_object_get_double(member(event, key)), i
		};
	qsort(entries, count, sizeof(*entries), compare_entries);
	array_for_each(entry, entries, count)
		json_object_array_put_idx(timeline, entry - entries, entry->event);
	free(entries);
}
