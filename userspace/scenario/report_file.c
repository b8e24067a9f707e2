// SPDX-License-Identifier: GPL-2.0
/* Reports in files. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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
static const char *lacks_strings(json_object *object, const char *const *keys)
{
	while (*keys && json_object_is_type(member(object, *keys), json_type_string))
		keys++;
	return *keys;
}

static const char *lacks_array(json_object *report, const char *key, const char *const *strings)
{
	json_object *array = member(report, key);
	size_t i;

	if (!json_object_is_type(array, json_type_array))
		return key;
	for (i = 0; i < json_object_array_length(array); i++)
		if (lacks_strings(json_object_array_get_idx(array, i), strings))
			return key;
	return NULL;
}

/* The caller puts it. It has all that the text and JUnit forms rely on. */
json_object *report_load(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	json_object *report;
	const char *lack;

	if (fd < 0 || fstat(fd, &status))
		die(STATUS_USAGE, "cannot read %s: %s", path, strerror(errno));
	if (status.st_size > REPORT_BYTES_MAX || S_ISCHR(status.st_mode) || S_ISDIR(status.st_mode))
		die(STATUS_USAGE, "%s is not a report: that is a file of at most 64 MiB", path);
	report = json_object_from_fd(fd);
	close(fd);
	if (!report)
		die(STATUS_USAGE, "%s is not whole JSON; give the file that 'scenario run --report' wrote",
		    path);
	if (number_member(report, "report") > REPORT_FORMAT)
		die(STATUS_USAGE, "%s is in a newer format than this rdmafault reads", path);
	lack = (number_member(report, "report") ? NULL : "report") ?:
	       lacks_strings(report, WORDS("scenario", "host", "verdict")) ?:
	       lacks_array(report, "expectations", WORDS("expect", "result", "detail")) ?:
	       lacks_array(report, "rules", WORDS("rule")) ?:
	       lacks_array(report, "timeline", WORDS("event"));
	if (lack)
		die(STATUS_USAGE, "%s is not the report of one run: its '%s' is missing or wrong",
		    path, lack);
	return report;
}
