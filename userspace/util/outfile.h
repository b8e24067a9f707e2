/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Commands write their output files through this interface. A regular file is replaced whole,
 * and only if it is empty or of the kind that is being written. A pipe, a character device or
 * one of our descriptors, such as /dev/stdout, is a stream, and is only appended to.
 */
#ifndef RF_UTIL_OUTFILE_H
#define RF_UTIL_OUTFILE_H

#include "output.h"

#define OUTFILE_STDOUT "/dev/stdout"

struct outfile_kind {
	const char *name;		/* for messages, such as "a sweep's report" */
	/* An existing file is recognised by one of these. With neither, none is replaced. */
	const char *const *keys;	/* The file is one JSON object with these keys. */
	const char *pattern;		/* This ERE matches its start, with NUL read as '0'. */
	mode_t mode;			/* If 0, the old file's mode or the umask applies. */
	bool is_verdict;		/* An old file could pass for a failed run's result. */
	bool is_polled;			/* It may be read at any time, so it must be renamed in. */
};

struct outfile {
	const struct outfile_kind *kind;
	const char *name;	/* as the user gave it; NULL if the file is not wanted */
	char *path;		/* absolute, with links resolved; NULL for a stream */
	int fd;			/* or -1 */
	FILE *buffer;		/* Callers print to this, and then replace or append. */
	char *data;
	size_t len;
};

int outfiles_try_claim(struct outfile *const *files, char *const *inputs, size_t input_count);
/* This exits if a file is refused. */
void outfiles_claim(struct outfile *const *files, char *const *inputs, size_t input_count);
void outfile_close(struct outfile *file);

/* On an error, these warn, return false, and leave no part of the buffer in the file. */
bool outfile_replace(struct outfile *file);
bool outfile_append(struct outfile *file);
bool outfile_write(struct outfile *file, void (*print)(json_object *, FILE *), json_object *object);

void outfile_sync_directory(const struct outfile *file);

#define OUTFILES(...) ((struct outfile *const[]){ __VA_ARGS__, NULL })

#endif
