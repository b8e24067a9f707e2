// SPDX-License-Identifier: GPL-2.0
/* One run of the workload under rules, and all that can be found wrong with it. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lease.h"
#include "program.h"
#include "sweep.h"

#define OUTPUT_KEPT 2000
/* For a killed process to go, and for consumers that tear down in the background. */
#define SETTLE_NS (10 * NSEC_PER_SEC)
#define SETTLE_STEP_US 50000
#define HUNG (-1)

static volatile sig_atomic_t running_group;

void add_problem(json_object *problems, const char *kind, const char *detail)
{
	json_object *problem = json_append_object(problems);

	json_add_string(problem, "kind", kind);
	json_add_string(problem, "detail", detail);
}

/* Takes over @detail, which is NULL if there is no problem. */
static void note(struct trial *trial, const char *kind, char *detail)
{
	if (detail)
		add_problem(trial->problems, kind, detail);
	free(detail);
}

/* The step has a process group of its own, which the terminal does not signal. */
static void end_with_the_step(int signal_number)
{
	if (running_group)
		kill(-running_group, SIGKILL);
	journal_note_interruption();
	kernel_restore_knobs();
	signal(signal_number, SIG_DFL);
	raise(signal_number);
}

static void catch_unless_ignored(int signal_number)
{
	if (signal(signal_number, end_with_the_step) == SIG_IGN)
		signal(signal_number, SIG_IGN);
}

static pid_t spawn(char *const *argv, int output)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attr;
	pid_t child;
	int err;

	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
	posix_spawnattr_init(&attr);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETPGROUP);
	err = posix_spawnp(&child, argv[0], &files, &attr, argv, environ);
	posix_spawnattr_destroy(&attr);
	posix_spawn_file_actions_destroy(&files);
	if (err)
		die(STATUS_USAGE, "cannot run '%s': %s", argv[0], strerror(err));
	return child;
}

/* Return: false if a process of the group does not die. As a subreaper, we reap them all. */
static bool kill_group(pid_t group)
{
	u64 deadline = monotonic_ns() + SETTLE_NS;

	while (!kill(-group, SIGKILL)) {
		if (monotonic_ns() > deadline)
			return false;
		if (waitpid(-group, NULL, WNOHANG) <= 0)
			usleep(SETTLE_STEP_US);
	}
	return true;
}

/* Return: its status, or HUNG. */
static int run_step(const struct sweep *sweep, struct trial *trial, const char *name,
		    char *const *argv, int output)
{
	pid_t child = spawn(argv, output);
	struct pollfd ended = { .fd = pidfd_open(child, 0), .events = POLLIN };
	int status = HUNG;

	running_group = child;
	if (ended.fd < 0)
		die(STATUS_REFUSED, "cannot wait for '%s': %s", argv[0], strerror(errno));
	if (poll(&ended, 1, (int)DIV_ROUND_UP(sweep->timeout, NSEC_PER_MSEC)) > 0) {
		waitpid(child, &status, 0);
		status = shell_status(status);
	} else {
		trial->wedged = !kill_group(child);
		note(trial, "hang", format_string("%s did not end in time%s", name,
						  trial->wedged ? ", and cannot be killed" : ""));
	}
	running_group = 0;
	close(ended.fd);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	return status;
}

/* Return: whether it went well, or there is none. */
static bool run_hook(const struct sweep *sweep, struct trial *trial, const char *name,
		     const char *script, int output)
{
	char *const argv[] = { "/bin/sh", "-c", (char *)script, NULL };
	int status = script && !trial->wedged ? run_step(sweep, trial, name, argv, output) : 0;

	if (status > 0)
		note(trial, name + strlen("--"),
		     format_string("%s ended with status %d", name, status));
	return !status;
}

static void run_under_rules(const struct sweep *sweep, char *const *rules, size_t count,
			    struct trial *trial, int output)
{
	struct lease *lease = lease_open(LEASE_COMMAND);
	struct rule_list list;
	size_t i;

	lease_add(lease, rules, count);
	trial->status = run_step(sweep, trial, "the command", sweep->command, output);
	list = lease_fetch(lease);
	lease_close(lease);
	if (list.count != count)
		die(STATUS_REFUSED, "somebody deleted the sweep's rule while the command ran");
	for (i = 0; i < count; i++) {
		trial->matched[i] = list.rules[i].matched;
		trial->fired += list.rules[i].fired;
	}
	rules_free(&list);
}

static char *leaked_since(json_object *census)
{
	u64 deadline = monotonic_ns() + SETTLE_NS;
	char *leaked;

	while ((leaked = resources_beyond(census)) && monotonic_ns() < deadline) {
		free(leaked);
		usleep(SETTLE_STEP_US);
	}
	return leaked;
}

static char *tail_of(int fd)
{
	char *text = checked(calloc(1, OUTPUT_KEPT + 1));
	off_t end = lseek(fd, 0, SEEK_END);

	if (pread(fd, text, OUTPUT_KEPT, max(end - OUTPUT_KEPT, 0)) < 0)
		*text = '\0';
	return text;
}

/* The rules are armed for the command alone: setup, check and cleanup meet no fault. */
void trial_run(const struct sweep *sweep, char *const *rules, size_t count, bool may_fail,
	       struct trial *trial)
{
	int output = memfd_create("output", MFD_CLOEXEC);
	json_object *census = resources_count();

	if (output < 0)
		die(STATUS_REFUSED, "cannot keep the command's output: %s", strerror(errno));
	*trial = (struct trial){
		.problems = checked(json_object_new_array()),
		.matched = checked(calloc(count, sizeof(u64))),
	};
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	catch_unless_ignored(SIGTERM);
	catch_unless_ignored(SIGINT);
	catch_unless_ignored(SIGHUP);
	kernel_log_skip();

	if (run_hook(sweep, trial, "--setup", sweep->setup, output)) {
		run_under_rules(sweep, rules, count, trial, output);
		if (trial->status > 0 && !(may_fail && trial->fired))
			note(trial, "command",
			     format_string("the command ended with status %d", trial->status));
		run_hook(sweep, trial, "--check", sweep->check, output);
	}
	run_hook(sweep, trial, "--cleanup", sweep->cleanup, output);
	if (!trial->wedged)
		note(trial, "leak", leaked_since(census));
	note(trial, "warning", kernel_log_trouble());

	trial->output = tail_of(output);
	close(output);
	json_object_put(census);
}

void trial_free(struct trial *trial)
{
	json_object_put(trial->problems);
	free(trial->output);
	free(trial->matched);
}
