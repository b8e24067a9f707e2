/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The files that commands write. A regular file is replaced whole, and only if
 * it is empty or of the kind that is being written. A pipe, a character device
 * or one of our descriptors, such as /dev/stdout, is a stream, and is only written to.
 */
#ifndef RF_UTIL_OUTFILE_H
#define RF_UTIL_OUTFILE_H

#include "output.h"

#define OUTFILE_STDOUT "/dev/stdout"

struct outfile_kind {
	const char *name;		/* for messages, such as "a sweep's report" */
	/* With neither of these, no file is of this kind. */
	const char *const *keys;	/* it is one JSON object, which has these keys */
	const char *pattern;		/* an extended regex for its start; NUL reads as '0' */
	mode_t mode;			/* if 0, that of the old file, or what the umask gives */
	bool is_verdict;		/* an old one would pass for a failed command's result */
	bool is_polled;			/* it may be read at any time, so only a rename will do */
};

struct outfile {
	const struct outfile_kind *kind;
	const char *name;	/* as the user gave it; NULL if the file is not wanted */
	char *path;		/* absolute, with links resolved; NULL for a stream */
	int fd;			/* or -1 */
	FILE *buffer;		/* callers print to this, and then replace or append */
	char *data;
	size_t len;
};

int outfiles_try_claim(struct outfile *const *files, char *const *inputs, size_t input_count);
/* This exits if one is refused. */
void outfiles_claim(struct outfile *const *files, char *const *inputs, size_t input_count);
void outfile_close(struct outfile *file);

/* These say what went wrong, and return false. They leave no part of the buffer in a file. */
bool outfile_replace(struct outfile *file);
bool outfile_append(struct outfile *file);
bool outfile_write(struct outfile *file, void (*print)(json_object *, FILE *), json_object *object);

void outfile_sync_folder(const struct outfile *file);

#define OUTFILES(...) ((struct outfile *const[]){ __VA_ARGS__, NULL })

#endif
