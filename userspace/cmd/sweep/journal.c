// SPDX-License-Identifier: GPL-2.0
/*
 * The journal has one JSON object on each line. Each line is synced to disk before the action that
 * it announces, so that it survives a crash. The first line identifies the sweep.
 */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "sweep.h"

const struct outfile_kind journal_kind = {
	.name = "a sweep's journal",
	.pattern = "^\\{ ?\"rdmafault_sweep_journal\"",
};

static struct outfile *journal;

static noreturn void die_journal_io(void)
{
	die(STATUS_REFUSED, "cannot use the journal %s: %s", journal->name, strerror(errno));
}

/* The caller keeps @entry. Return: false, after a warning, if it did not reach the disk. */
bool journal_append(json_object *entry)
{
	fprintf(journal->buffer, "%s\n", json_object_to_json_string(entry));
	if (!outfile_append(journal))
		return false;
	if (!fsync(journal->fd))
		return true;
	warning("cannot write %s: %s", journal->name, strerror(errno));
	return false;
}

/*
 * @file must have been claimed, and stays in use until the sweep ends. Return: an array of the
 * entries after the first, which is empty for a new sweep.
 */
json_object *journal_open(struct outfile *file, json_object *identity)
{
	json_object *entries = checked(json_object_new_array()), *entry;
	char *line = NULL;
	size_t size = 0;
	long whole = 0;
	FILE *stream;
	ssize_t len;

	journal = file;
	if (!file->path)
		die_usage("%s must be a regular file, because a resumed sweep reads its journal",
			  file->name);
	file->fd = open(file->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
	stream = file->fd < 0 ? NULL : fopen(file->path, "re");
	if (!stream)
		die_journal_io();
	if (flock(file->fd, LOCK_EX | LOCK_NB))
		die(STATUS_REFUSED, "another sweep is using the journal %s", file->name);

	while ((len = getline(&line, &size, stream)) > 0) {
		entry = json_tokener_parse(line);
		if (!whole && !json_object_equal(entry, identity))
			die(STATUS_USAGE, "%s is not the journal of this sweep; remove it, or choose another file with --journal",
			    file->name);
		/* A crash may have cut the last line short. */
		if (line[len - 1] != '\n') {
			json_object_put(entry);
			break;
		}
		if (!json_object_is_type(entry, json_type_object) && line[strspn(line, " \t\r\n")])
			die(STATUS_USAGE, "the journal %s is damaged; remove it to start the sweep again",
			    file->name);
		if (whole && entry)
			json_object_array_add(entries, entry);
		else
			json_object_put(entry);
		whole += len;
	}
	free(line);
	if (ferror(stream) || fclose(stream) || ftruncate(file->fd, whole))
		die_journal_io();
	if (!whole && !journal_append(identity)) {
		journal_remove();
		exit(STATUS_REFUSED);
	}
	outfile_sync_directory(file);
	return entries;
}

void journal_remove(void)
{
	unlink(journal->path);
}
