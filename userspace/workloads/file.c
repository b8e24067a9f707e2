// SPDX-License-Identifier: GPL-2.0
/*
 * Verified direct I/O on a file or a disk.
 *
 * The journal lists the writes of earlier calls, so a call also verifies that a reconnect has lost
 * none of them. Each write has a range of its own. So a write that failed, and that may have been
 * executed in part or may still be executed, cannot change data that is verified.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "io.h"

/* The ULPs send one sector inside the command, and move this size by RDMA READ or WRITE. */
#define LARGE		(48 << 10)
#define RANGE_ALIGN	4096

struct record {
	uint64_t offset, length, seed, acknowledged;
};

static void journal_put(int journal, off_t position, const struct record *record)
{
	if (pwrite(journal, record, sizeof(*record), position) != sizeof(*record))
		err(EXIT_FAILURE, "cannot write the journal");
}

static void write_range(int fd, int journal, size_t length)
{
	off_t position = lseek(journal, 0, SEEK_END);
	struct record last = {}, record = { .length = length, .seed = pattern_seed() };
	void *data = pattern_alloc(record.seed, length);
	ssize_t done;

	if (position && pread(journal, &last, sizeof(last), position - sizeof(last)) < 0)
		err(EXIT_FAILURE, "cannot read the journal");
	record.offset = (last.offset + last.length + RANGE_ALIGN - 1) / RANGE_ALIGN * RANGE_ALIGN;
	journal_put(journal, position, &record);

	done = pwrite(fd, data, length, record.offset);
	if (done < 0)
		err(EXIT_FAILURE, "write of %zu bytes", length);
	if ((size_t)done != length)
		errx(EXIT_FAILURE, "write of %zu bytes: only %zd were written", length, done);
	record.acknowledged = 1;
	journal_put(journal, position, &record);
	free(data);
}

static void read_range(int fd, const struct record *record)
{
	void *data = pattern_alloc(pattern_seed(), record->length);
	char what[64];
	ssize_t got;

	snprintf(what, sizeof(what), "read at offset %ju", (uintmax_t)record->offset);
	got = pread(fd, data, record->length, record->offset);
	if (got < 0)
		err(EXIT_FAILURE, "%s", what);
	/* A read that fails half way may be short. */
	pattern_verify(data, record->seed, got, what);
	if ((size_t)got != record->length)
		errx(EXIT_FAILURE, "%s: got only %zd bytes", what, got);
	free(data);
}

void file_verify(char **args)
{
	int fd = open(args[0], O_RDWR | O_DIRECT), journal, sector = 512;
	struct record record;

	if (fd < 0)
		err(EXIT_FAILURE, "%s", args[0]);
	journal = open(args[1], O_RDWR | O_CREAT, 0600);
	if (journal < 0)
		err(EXIT_FAILURE, "%s", args[1]);

	/* This fails for a regular file. */
	ioctl(fd, BLKSSZGET, &sector);
	write_range(fd, journal, sector);
	write_range(fd, journal, LARGE);
	lseek(journal, 0, SEEK_SET);
	while (read(journal, &record, sizeof(record)) == sizeof(record))
		if (record.acknowledged)
			read_range(fd, &record);
	if (close(fd))
		err(EXIT_FAILURE, "close");
}
