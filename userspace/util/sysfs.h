/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_SYSFS_H
#define RF_UTIL_SYSFS_H

#include "cli.h"

#define DEVICES "/sys/class/infiniband/"

/* Return: whether the attribute could be read. @line has no newline. */
static inline bool sysfs_read(const char *path, char *line, int size)
{
	FILE *file = fopen(path, "re");
	bool found = file && fgets(line, size, file);

	if (found)
		*strchrnul(line, '\n') = '\0';
	if (file)
		fclose(file);
	return found;
}

#endif
