// SPDX-License-Identifier: GPL-2.0
/* These read and write small files, most of which are the kernel's. */
#include <libgen.h>

#include "cli.h"

/* Return: whether the attribute could be read. @line has no newline. */
bool sysfs_read(const char *path, char *line, int size)
{
	FILE *file = fopen(path, "re");
	bool found = file && fgets(line, size, file);

	if (found)
		*strchrnul(line, '\n') = '\0';
	if (file)
		fclose(file);
	return found;
}

/* Return: the text from @offset on, or an empty one if it cannot be read. The caller frees it. */
char *read_text(const char *path, u64 offset)
{
	FILE *file = fopen(path, "re");
	char *text, buffer[16384];
	size_t size, len;
	FILE *stream = checked(open_memstream(&text, &size));

	if (file && (!offset || !fseeko(file, (off_t)offset, SEEK_SET)))
		while ((len = fread(buffer, 1, sizeof(buffer), file)))
			fwrite(buffer, 1, len, stream);
	if (file)
		fclose(file);
	fclose(stream);
	return checked(text);
}

bool write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	return file && (fputs(text, file) >= 0) & !fclose(file);
}

/* The controller's other files are in its directory, in a build and when installed. */
char *path_beside_program(const char *name)
{
	char *self = realpath("/proc/self/exe", NULL), *path;

	if (!self)
		die(STATUS_REFUSED, "cannot find the directory of rdmafault: %s", strerror(errno));
	path = format_string("%s/%s", dirname(self), name);
	free(self);
	return path;
}
