// SPDX-License-Identifier: GPL-2.0
/* This file scans the kernel log for warnings. */
#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <unistd.h>

#include "sweep.h"

#define RECORD_MAX 8192

static const char warning_pattern[] =
	"WARNING:|[^A-Z]BUG:|BUG at|UBSAN:|Oops|general protection|blocked for more than|"
	"detected stall|unregister_netdevice: waiting|ODEBUG:|list_(add|del) corruption";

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
