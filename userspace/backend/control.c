// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "control.h"
#include "netlink.h"

#define DEBUGFS "/sys/kernel/debug"
#define REPLY_MAX 4096
#define ADD "add "

/* "ip netns exec" hides debugfs under a /sys of its own. Nobody else sees this mount. */
static int open_in_own_mount(const char *path)
{
	int context = fsopen("debugfs", FSOPEN_CLOEXEC), root = -1, fd;

	if (!fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		root = fsmount(context, FSMOUNT_CLOEXEC, 0);
	fd = openat(root, path, O_RDWR | O_CLOEXEC);
	close(context);
	close(root);
	return fd;
}

/* On failure, errno is that of the usual path. */
static int try_open(const char *file)
{
	char *path = format_string(DEBUGFS "/rdmafault/%s", file);
	int fd = open(path, O_RDWR | O_CLOEXEC), err = errno;

	if (fd < 0 && err == ENOENT)
		fd = open_in_own_mount(path + strlen(DEBUGFS "/"));
	free(path);
	errno = err;
	return fd;
}

/* Whether it is loaded, and would take rules from us. */
bool module_is_ours(void)
{
	int fd = module_is_loaded() ? try_open("rules") : -1;

	return fd >= 0 && !close(fd);
}

int control_open(const char *file)
{
	int fd = try_open(file), err = errno;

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

static enum status status_of(int err)
{
	return err == EINVAL || err == ENOENT || err == ENODEV || err == EOPNOTSUPP ||
	       err == ESRCH ? STATUS_USAGE : STATUS_REFUSED;
}

static noreturn void die_refused(int err, const char *reply, char *const *rules, size_t count)
{
	unsigned int line, column, length;
	struct rf_error error;
	int text = 0;

	/* NOLINTNEXTLINE(cert-err34-c): the module's own words */
	sscanf(reply, "# error: line %u, column %u, length %u: %n", &line, &column, &length, &text);
	if (!text)
		die(status_of(err), "the module refused: %s", strerror(err));
	snprintf(error.text, sizeof(error.text), "%.*s", (int)strcspn(reply + text, "\n"),
		 reply + text);
	if (!rules || line > count || column <= strlen(ADD))
		die(status_of(err), "%s", error.text);
	error.at = (struct rf_word){ column - 1 - strlen(ADD), length };
	die_at(status_of(err), rules[line - 1], &error);
}

/* Return: the ID of the first rule added, if any was. */
static u32 exchange(int fd, const char *lines, char *const *rules, size_t count, bool with_notes)
{
	int err = write(fd, lines, strlen(lines)) < 0 ? errno : 0;
	char reply[REPLY_MAX + 1] = "", *line, *rest = reply;
	u32 first_id = 0;

	if (pread(fd, reply, REPLY_MAX, 0) < 0)
		reply[0] = '\0';
	if (err)
		die_refused(err, reply, rules, count);
	while ((line = strsep(&rest, "\n")) && *line == '#') {
		if (!strncmp(line, "# added: ", strlen("# added: ")))
			first_id = first_id ?: strtoul(line + strlen("# added: "), NULL, 10);
		else if (with_notes)
			warning("%s", line + strlen("# "));
	}
	return first_id;
}

/* Adds all the rules or none. Return: the ID of the first; the others follow it. */
u32 control_add(int fd, char *const *rules, size_t count, bool with_notes)
{
	size_t size, i;
	char *lines;
	FILE *stream = checked(open_memstream(&lines, &size));
	u32 first_id;

	for (i = 0; i < count; i++)
		fprintf(stream, ADD "%s\n", rules[i]);
	fclose(stream);
	first_id = exchange(fd, lines, rules, count, with_notes);
	free(lines);
	return first_id;
}

/* It is no error if somebody else has deleted it. Return: false, after a warning, if it stays. */
bool control_delete(int fd, u32 id)
{
	if (dprintf(fd, "del %u\n", id) >= 0 || errno == ENOENT)
		return true;
	warning("cannot delete rule %u: %s", id, strerror(errno));
	return false;
}

void control_write(const char *file, const char *command)
{
	int fd = control_open(file);

	exchange(fd, command, NULL, 0, true);
	close(fd);
}
