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
	array_for_all(knob, knobs)
		set_knob(knob, knob->saved);
}

/* The change lasts until this process exits. A kernel may lack some knobs, which are skipped. */
void failslab_allow_all(void)
{
	if (access("/proc/self/fail-nth", F_OK))
		die(STATUS_USAGE,
		    "--fail-nth needs a kernel with CONFIG_FAILSLAB, such as that of 'rdmafault lab --kernel debug'");
	array_for_all(knob, knobs) {
		FILE *file = fopen(knob->path, "re");

		if (!file)
			continue;
		if (fgets(knob->saved, sizeof(knob->saved), file))
			set_knob(knob, "0");
		fclose(file);
	}
	atexit(failslab_restore);
}
