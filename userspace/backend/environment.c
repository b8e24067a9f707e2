// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "library.h"

#define LIBRARY "librdmafault.so"

static struct {
	const char *name;
	char *usual;
} settings[] = { { "LD_PRELOAD" }, { ENV_SHM }, { ENV_ATTACH } };
static bool preloading;

/* Beside the controller, also when installed. */
static char *library_path(void)
{
	char *self = checked(realpath("/proc/self/exe", NULL));
	char *found = format_string("%.*s/" LIBRARY, (int)(strrchr(self, '/') - self), self);
	int fd;

	if (access(found, F_OK))
		die(STATUS_REFUSED, "cannot find " LIBRARY " beside %s; 'make tools' builds it",
		    self);
	free(self);
	if (!strpbrk(found, " :"))
		return found;
	/* LD_PRELOAD has no quoting. This name lasts for as long as we do. */
	self = realpath("/proc/self", NULL);
	fd = open(found, O_RDONLY | O_CLOEXEC);
	free(found);
	found = format_string("%s/fd/%d", self, fd);
	free(self);
	return found;
}

/* Has children load the library, and tells it by @variable where its rules are. */
void program_preload(const char *variable, const char *value)
{
	const char *others = getenv("LD_PRELOAD");
	static char *library;
	char *list;
	size_t i;

	library = library ?: library_path();
	for (i = 0; !preloading && i < ARRAY_SIZE(settings); i++)
		if (getenv(settings[i].name))
			settings[i].usual = checked(strdup(getenv(settings[i].name)));
	preloading = true;
	/* Last: a sanitizer's runtime insists on being first. */
	list = others && *others ? format_string("%s:%s", others, library) : NULL;
	if (!others || !strstr(others, LIBRARY))
		setenv("LD_PRELOAD", list ?: library, 1);
	free(list);
	unsetenv(ENV_SHM);
	setenv(variable, value, 1);
}

void program_end_preload(void)
{
	size_t i;

	for (i = 0; preloading && i < ARRAY_SIZE(settings); i++) {
		if (settings[i].usual)
			setenv(settings[i].name, settings[i].usual, 1);
		else
			unsetenv(settings[i].name);
		free(settings[i].usual);
		settings[i].usual = NULL;
	}
	preloading = false;
}
