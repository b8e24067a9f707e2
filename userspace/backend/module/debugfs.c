// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "module.h"

#define DEBUGFS "/sys/kernel/debug"
#define REPLY_MAX 4096

/* "ip netns exec" mounts a new /sys, which hides debugfs. No other process sees our mount. */
static int open_in_own_mount(const char *path, int flags)
{
	int context = (int)syscall(SYS_fsopen, "debugfs", FSOPEN_CLOEXEC), root = -1, fd;

	if (!syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	fd = openat(root, path, flags | O_CLOEXEC);
	close(context);
	close(root);
	return fd;
}

/* On failure, errno is the error from the usual path, not from our own mount. */
int debugfs_try_open(const char *file, int flags)
{
	const char *path = temp_format(DEBUGFS "/rdmafault/%s", file);
	int fd = open(path, flags | O_CLOEXEC), err = errno;

	if (fd < 0 && err == ENOENT)
		fd = open_in_own_mount(path + strlen(DEBUGFS "/"), flags);
	errno = err;
	return fd;
}

/* Return: whether the module is loaded and would take rules from us. */
bool module_is_writable(void)
{
	int fd = module_is_loaded() ? debugfs_try_open("rules", O_RDWR) : -1;

	return fd >= 0 && !close(fd);
}

int debugfs_open(const char *file)
{
	int fd = debugfs_try_open(file, O_RDWR), err = errno;

	if (fd >= 0)
		return fd;
	if (!module_is_loaded())
		die_not_loaded();
	if (err == EACCES || geteuid())
		die_not_root();
	if (err == EPERM)
		die(STATUS_REFUSED,
		    "the kernel is locked down, as it is under Secure Boot, and forbids writing to debugfs.\nCounting still works. To inject faults, turn Secure Boot off or boot without lockdown=; see kernel_lockdown(7).");
	if (err == ENOENT)
		die(STATUS_REFUSED,
		    "debugfs is not mounted; mount it with 'mount -t debugfs none " DEBUGFS "'");
	die(STATUS_REFUSED, "cannot open " DEBUGFS "/rdmafault/%s: %s", file, strerror(err));
}

static enum status errno_status(int err)
{
	return err == EINVAL || err == ENOENT || err == ENODEV || err == EOPNOTSUPP ||
	       err == ESRCH ? STATUS_USAGE : STATUS_REFUSED;
}

/* If the module blames a word of a rule in @lines, the message underlines that word. */
static noreturn void die_refused(int err, const char *reply, const char *lines)
{
	unsigned int line, column, length;
	struct rf_error error;
	int text = 0;

	/* NOLINTNEXTLINE(cert-err34-c): the module formats these numbers */
	sscanf(reply, "# error: line %u, column %u, length %u: %n", &line, &column, &length, &text);
	if (!text)
		die(errno_status(err), "the module refused: %s", strerror(err));
	snprintf(error.text, sizeof(error.text), "%.*s", (int)strcspn(reply + text, "\n"),
		 reply + text);
	while (--line && strchr(lines, '\n'))
		lines = strchr(lines, '\n') + 1;
	if (strncmp(lines, DEBUGFS_ADD, strlen(DEBUGFS_ADD)) != 0 || column <= strlen(DEBUGFS_ADD))
		die(errno_status(err), "%s", error.text);
	error.at = (struct rf_word){ column - 1 - strlen(DEBUGFS_ADD), length };
	lines += strlen(DEBUGFS_ADD);
	die_at(errno_status(err), checked(strndup(lines, strcspn(lines, "\n"))), &error);
}

/* A refusal ends the program. Return: the ID of the first rule that @lines added, or 0. */
u32 debugfs_write(int fd, const char *lines, bool with_notes)
{
	int err = write(fd, lines, strlen(lines)) < 0 ? errno : 0;
	char reply[REPLY_MAX + 1] = "", *line, *rest = reply;
	u32 first_id = 0;

	if (pread(fd, reply, REPLY_MAX, 0) < 0)
		reply[0] = '\0';
	if (err)
		die_refused(err, reply, lines);
	while ((line = strsep(&rest, "\n")) && *line == '#') {
		if (!strncmp(line, "# added: ", strlen("# added: ")))
			first_id = first_id ?: strtoul(line + strlen("# added: "), NULL, 10);
		else if (with_notes)
			warning("%s", line + strlen("# "));
	}
	return first_id;
}

bool module_accepts(const char *rule)
{
	const char *line = temp_format(DEBUGFS_ADD "%s\n", rule);
	int fd = debugfs_open("lease");
	bool accepted = write(fd, line, strlen(line)) > 0;

	close(fd);
	return accepted;
}

void debugfs_command(const char *file, const char *line)
{
	int fd = debugfs_open(file);

	debugfs_write(fd, line, true);
	close(fd);
}
