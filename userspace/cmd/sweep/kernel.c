// SPDX-License-Identifier: GPL-2.0
/* This file scans the kernel log, and configures the kernel's own allocation fault injection. */
#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <unistd.h>

#include "sweep.h"

#define RECORD_MAX 8192

static const char warning_pattern[] =
	"WARNING:|[^A-Z]BUG:|BUG at|UBSAN:|Oops|general protection|blocked for more than|"
	"detected stall|unregister_netdevice: waiting|ODEBUG:|list_(add|del) corruption";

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

static int kmsg = -1;

void kernel_log_skip(void)
{
	static bool tried;

	if (!tried)
		kmsg = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	/* This is not an error, because a sweep through the library needs no root. */
	if (!tried && kmsg < 0)
		warning("warning: cannot read /dev/kmsg, so kernel warnings will not be detected: %s",
			strerror(errno));
	tried = true;
	if (kmsg >= 0)
		lseek(kmsg, 0, SEEK_END);
}

/* Return: the first warning since kernel_log_skip(), which the caller frees, or NULL. */
char *kernel_log_find_warning(void)
{
	char record[RECORD_MAX], *found = NULL;
	regex_t pattern;

	regcomp(&pattern, warning_pattern, REG_EXTENDED | REG_NOSUB);
	while (!found) {
		ssize_t len = read(kmsg, record, sizeof(record) - 1);
		char *text;

		/* EPIPE only says that older records were overwritten. */
		if (len < 0 && errno == EPIPE)
			continue;
		if (len <= 0)
			break;
		record[len] = '\0';
		text = strchr(record, ';');
		if (text && !regexec(&pattern, text, 0, NULL, 0))
			found = checked(strndup(text + 1, strcspn(text + 1, "\n")));
	}
	regfree(&pattern);
	return found;
}

static void set_knob(const struct knob *knob, const char *value)
{
	int fd = *value ? open(knob->path, O_WRONLY | O_CLOEXEC) : -1;

	/* If the write fails, some allocations merely stay exempt. */
	if (fd < 0 || write(fd, value, strlen(value)) < 0)
		errno = 0;
	if (fd >= 0)
		close(fd);
}

/* This function is async-signal-safe. */
void kernel_restore_knobs(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(knobs); i++)
		set_knob(&knobs[i], knobs[i].saved);
}

/*
 * The change lasts until this process exits. A missing knob is skipped: a kernel may have only
 * failslab, and if it has neither, the module refuses the rule.
 */
void kernel_let_any_allocation_fail(void)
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
	atexit(kernel_restore_knobs);
}
