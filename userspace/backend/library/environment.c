// SPDX-License-Identifier: GPL-2.0
/* We change our own environment so that the commands that we start load the library. */
#include <unistd.h>

#include "library.h"

#define LIBRARY "librdmafault.so"

static struct {
	const char *name;
	char *original;
} settings[] = { { "LD_PRELOAD" }, { ENV_SHM }, { ENV_ATTACH } };
static bool preloading;

/* The library is in the same directory as the controller, in a build and when installed. */
static char *library_path(void)
{
	const char *self = temp_text(checked(realpath("/proc/self/exe", NULL)));
	const char *found = temp_format("%.*s/" LIBRARY, (int)(strrchr(self, '/') - self), self);

	if (access(found, F_OK))
		die(STATUS_REFUSED, "cannot find " LIBRARY " beside %s; 'make tools' builds it",
		    self);
	if (!strpbrk(found, " :"))
		return checked(strdup(found));
	/* LD_PRELOAD cannot quote a path, so we use one in /proc that lasts until we exit. */
	return format_string("%s/fd/%d", temp_text(realpath("/proc/self", NULL)),
			     open(found, O_RDONLY | O_CLOEXEC));
}

/* @variable tells the library where its rules are. */
void preload_begin(const char *variable, const char *value)
{
	const char *others = getenv("LD_PRELOAD");
	static char *library;
	size_t i;

	library = library ?: library_path();
	for (i = 0; !preloading && i < ARRAY_SIZE(settings); i++)
		if (getenv(settings[i].name))
			settings[i].original = checked(strdup(getenv(settings[i].name)));
	preloading = true;
	/* The library goes last, because a sanitizer's runtime must be first. */
	if (!others || !*others)
		setenv("LD_PRELOAD", library, 1);
	else if (!strstr(others, LIBRARY))
		setenv("LD_PRELOAD", temp_format("%s:%s", others, library), 1);
	unsetenv(ENV_SHM);
	setenv(variable, value, 1);
}

void preload_end(void)
{
	size_t i;

	for (i = 0; preloading && i < ARRAY_SIZE(settings); i++) {
		if (settings[i].original)
			setenv(settings[i].name, settings[i].original, 1);
		else
			unsetenv(settings[i].name);
		free(settings[i].original);
		settings[i].original = NULL;
	}
	preloading = false;
}
