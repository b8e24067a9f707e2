// SPDX-License-Identifier: GPL-2.0
/* Any user can learn here which profile a link has. These keep errno, and allocate nothing. */
#include <stdlib.h>
#include <unistd.h>

#include "shm.h"

#define PROFILES "/sys/module/rdmafault/parameters/profiles"
#define PROFILES_BYTES 4096

/* Return: the module's profile for @device, or for any device if that is NULL; or else NULL. */
const struct rf_nic_profile *link_profile(const char *device)
{
	int saved = errno, fd = open(PROFILES, O_RDONLY | O_CLOEXEC);
	char lines[PROFILES_BYTES + 1], *rest = lines, *line;
	ssize_t len = fd < 0 ? 0 : read(fd, lines, PROFILES_BYTES);

	if (fd >= 0)
		close(fd);
	errno = saved;
	lines[max(len, 0)] = '\0';
	while ((line = strsep(&rest, "\n"))) {
		char *name = strrchr(line, ' ');

		if (!name)
			continue;
		*name++ = '\0';
		if (!device || !strcmp(line, device))
			return rf_nic_profile_find(name);
	}
	return NULL;
}

/* Return: the profile that the library gives to the QPs of @device. ENV_PROFILE goes first. */
const struct rf_nic_profile *library_profile(const char *device)
{
	const char *name = secure_getenv(ENV_PROFILE);

	return name && *name ? rf_nic_profile_find(name) : link_profile(device);
}
