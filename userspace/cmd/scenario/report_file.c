// SPDX-License-Identifier: GPL-2.0
/* Reports in files. */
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

/* Reports that are joined in one file are refused: all but the first would go unseen. */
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
		die(STATUS_USAGE, "%s is not a report: that is a file of at most 64 MiB", path);
	if (!len)
		die(STATUS_USAGE, "%s is empty: the run that was to write it did not start", path);
	object = json_parse_whole(data, len);
	if (!object)
		die(STATUS_USAGE, "%s is not whole JSON, or holds more than one report; give the file that 'scenario run --report' wrote",
		    path);
	free(data);
	return object;
}

/* The caller puts it. It has all that the text and JUnit forms rely on. */
json_object *report_load(const char *path)
{
	json_object *report = load_json(path);
	const char *missing;

	if (number_member(report, "report") > REPORT_FORMAT)
		die(STATUS_USAGE, "%s is in a newer format than this rdmafault reads", path);
	missing = (number_member(report, "report") ? NULL : "report") ?:
	       missing_strings(report, WORDS("scenario", "host", "verdict")) ?:
	       missing_array(report, "expectations", WORDS("expect", "result", "detail")) ?:
	       missing_array(report, "rules", WORDS("rule")) ?:
	       missing_array(report, "timeline", WORDS("event"));
	if (missing)
		die(STATUS_USAGE, "%s is not the report of one run: its '%s' is missing or wrong",
		    path, missing);
	return report;
}
