// SPDX-License-Identifier: GPL-2.0
/*
 * A process is told from a later one with the same PID by its start time. Both
 * the library and the controller are built with this file.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm.h"

/* These are fields of /proc/PID/stat, as proc(5) numbers them. */
enum { FIELD_STATE = 3, FIELD_THREADS = 20, FIELD_START = 22 };

/* Return: a number that is the same in the processes that agree on what a PID means. */
u64 pid_namespace(void)
{
	struct stat file;

	return stat("/proc/thread-self/ns/pid", &file) ? 0 : file.st_ino;
}

/* Return: the time now, in the clock ticks in which /proc gives a process's start. */
u64 boot_ticks(void)
{
	return clock_ns(CLOCK_BOOTTIME) / (NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
}

/* Return: whether the process runs, and had started by @ticks. */
bool pid_runs_since(u32 pid, u64 ticks)
{
	char path[32], line[1024] = "", *fields[FIELD_START + 1], *rest;
	int fd, i;

	/* This also answers for another user's process that /proc hides. */
	if (!pid || pid > INT_MAX || (kill((pid_t)pid, 0) && errno == ESRCH))
		return false;
	snprintf(path, sizeof(path), "/proc/%u/stat", pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return true;
	rest = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
	close(fd);
	for (i = FIELD_STATE - 1; rest && i <= FIELD_START; i++)
		fields[i] = strsep(&rest, " ");
	/* A process whose first thread has ended shows as a zombie while others run. */
	return rest && strtoull(fields[FIELD_START], NULL, 10) <= ticks &&
	       (*fields[FIELD_STATE] != 'Z' || strtoul(fields[FIELD_THREADS], NULL, 10) > 1);
}
