// SPDX-License-Identifier: GPL-2.0
/* For --fail-nth, this file configures the kernel's own injection of allocation failures. */
#include <fcntl.h>
#include <unistd.h>

#include "sweep.h"

/* With their defaults, these knobs exempt allocations that may sleep, and single pages. */
static struct knob {
	const char *path;
	char saved[16];
} knobs[] = {
	{ "/sys/kernel/debug/failslab/ignore-gfp-wait" },
	{ "/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait" },
	{ "/sys/kernel/debug/fail_page_alloc/ignore-gfp-highmem" },
	{ "/sys/kernel/debug/fail_page_alloc/min-order" },
};

static void set_knob(const struct knob *knob, const char *value)
{
	int fd = *value ? open(knob->path, O_WRONLY | O_CLOEXEC) : -1;

	/* If the write fails, some allocations merely stay exempt. */
	if (fd >= 0 && write(fd, value, strlen(value)) < 0)
		errno = 0;
	if (fd >= 0)
		close(fd);
}

/* This function is async-signal-safe. */
void failslab_restore(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(knobs); i++)
		set_knob(&knobs[i], knobs[i].saved);
}

/*
 * The change lasts until this process exits. A missing knob is skipped: a kernel may have only
 * failslab, and if it has neither, the module refuses the rule.
 */
void failslab_allow_all(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(knobs); i++) {
		FILE *file = fopen(knobs[i].path, "re");

		if (!file)
			continue;
		if (fgets(knobs[i].saved, sizeof(knobs[i].saved), file))
			set_knob(&knobs[i], "0");
		fclose(file);
	}
	atexit(failslab_restore);
}
