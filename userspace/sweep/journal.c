// SPDX-License-Identifier: GPL-2.0
/*
 * The journal: a JSON object a line, each on the disk before what it announces
 * is done. The first says whose journal it is.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <unistd.h>

#include "sweep.h"

static FILE *journal;
static int journal_fd;
static const char *journal_path;
static bool has_entries;

static noreturn void die_of_errno(void)
{
	die(STATUS_REFUSED, "cannot use the journal %s: %s", journal_path, strerror(errno));
}

/* Does not take over @entry. */
void journal_append(json_object *entry)
{
	if (fprintf(journal, "%s\n", json_object_to_json_string(entry)) < 0 || fflush(journal) ||
	    fsync(fileno(journal)))
		die_of_errno();
	has_entries = true;
}

/* For a signal handler: the run that has begun ends here, and not by a crash. */
void journal_note_interruption(void)
{
	static const char entry[] = "{\"interrupted\": true}\n";

	if (write(journal_fd, entry, sizeof(entry) - 1) > 0)
		fsync(journal_fd);
}

/* The sweep ends on an error of its own. A journal with no run in it is not worth keeping. */
static void leave_journal(void)
{
	if (journal && has_entries)
		journal_note_interruption();
	else if (journal)
		journal_remove();
}

static void sync_folder(void)
{
	char *path = checked(strdup(journal_path));
	int folder = open(dirname(path), O_RDONLY | O_CLOEXEC);

	if (folder >= 0) {
		fsync(folder);
		close(folder);
	}
	free(path);
}

static noreturn void refuse_stranger(void)
{
	die(STATUS_USAGE, "%s is not the journal of this sweep; remove it, or name another with --journal",
	    journal_path);
}

/* Return: an array of the entries after the first; empty if the sweep is new. */
json_object *journal_open(const char *path, json_object *identity)
{
	json_object *entries = checked(json_object_new_array()), *entry;
	char *line = NULL;
	size_t size = 0;
	long whole = 0;
	ssize_t len;

	journal_path = path;
	journal = fopen(path, "a+e");
	if (!journal)
		die_of_errno();
	if (flock(fileno(journal), LOCK_EX | LOCK_NB))
		die(STATUS_REFUSED, "another sweep is using the journal %s", path);

	while ((len = getline(&line, &size, journal)) > 0) {
		entry = json_tokener_parse(line);
		if (!whole && !json_object_equal(entry, identity))
			refuse_stranger();
		/* A crash may have cut the last line short. */
		if (line[len - 1] != '\n') {
			json_object_put(entry);
			break;
		}
		if (!json_object_is_type(entry, json_type_object) && line[strspn(line, " \t\r\n")])
			die(STATUS_USAGE, "the journal %s is damaged; remove it to start afresh", path);
		if (whole && entry)
			json_object_array_add(entries, entry);
		else
			json_object_put(entry);
		whole += len;
	}
	free(line);
	if (ftruncate(fileno(journal), whole) || fseek(journal, 0, SEEK_END))
		die_of_errno();
	if (!whole) {
		journal_append(identity);
		sync_folder();
	}
	journal_fd = fileno(journal);
	has_entries = json_object_array_length(entries);
	atexit(leave_journal);
	return entries;
}

void journal_remove(void)
{
	unlink(journal_path);
	fclose(journal);
	journal = NULL;
}
