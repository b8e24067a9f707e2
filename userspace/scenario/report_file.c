// SPDX-License-Identifier: GPL-2.0
/* Reports in files. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report.h"

#define REPORT_BYTES_MAX (64 << 20)

static noreturn void die_unwritable(const struct report_file *file)
{
	die(STATUS_REFUSED, "cannot write %s: %s", file->path, strerror(errno));
}

bool report_file_is(const struct report_file *file, const char *path)
{
	struct stat ours, other;

	return file->path && !stat(file->path, &ours) && !stat(path, &other) &&
	       ours.st_dev == other.st_dev && ours.st_ino == other.st_ino;
}

/* One that does not exist, or is no regular file, is left as it is. */
void report_file_empty(const struct report_file *file)
{
	if (file->path && truncate(file->path, 0) && errno != ENOENT && errno != EINVAL)
		die_unwritable(file);
}

void report_file_open(struct report_file *file)
{
	struct stat status;

	if (!file->path)
		return;
	file->stream = fopen(file->path, "we");
	if (!file->stream || fstat(fileno(file->stream), &status))
		die_unwritable(file);
	file->rewritable = S_ISREG(status.st_mode);
}

/* In place of what the file had. */
void report_file_write(struct report_file *file, void (*print)(json_object *, FILE *),
		       json_object *report)
{
	if (!file->path)
		return;
	if (file->rewritable &&
	    (fseek(file->stream, 0, SEEK_SET) || ftruncate(fileno(file->stream), 0)))
		die_unwritable(file);
	print(report, file->stream);
	if (fflush(file->stream) || ferror(file->stream))
		die_unwritable(file);
}

void report_file_close(struct report_file *file)
{
	if (file->path && fclose(file->stream))
		die_unwritable(file);
}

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
