// SPDX-License-Identifier: GPL-2.0
/* These start children, and pass the user's program the signals that are meant for it. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "spawn.h"

#define TICK_INTERVAL (250ULL * NSEC_PER_MSEC)

#define STATUS_CANNOT_EXECUTE 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

pid_t spawn_process(char *const *argv, const struct spawn_setup *setup)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attr;
	pid_t child;
	int err;

	posix_spawn_file_actions_init(&files);
	if (setup->output) {
		posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
		posix_spawn_file_actions_adddup2(&files, setup->output, STDOUT_FILENO);
		if (setup->output != STDERR_FILENO)
			posix_spawn_file_actions_adddup2(&files, setup->output, STDERR_FILENO);
	}
	posix_spawnattr_init(&attr);
	if (setup->mask)
		posix_spawnattr_setsigmask(&attr, setup->mask);
	posix_spawnattr_setflags(&attr, (setup->mask ? POSIX_SPAWN_SETSIGMASK : 0) |
					(setup->own_group ? POSIX_SPAWN_SETPGROUP : 0));
	err = posix_spawnp(&child, argv[0], &files, &attr, argv, environ);
	posix_spawnattr_destroy(&attr);
	posix_spawn_file_actions_destroy(&files);
	errno = err;
	return err ? -1 : child;
}

int shell_status(int wait_status)
{
	return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) :
					STATUS_SIGNALLED + WTERMSIG(wait_status);
}

/* The caller blocks these signals and waits for them. They report or request the program's end. */
void program_signals(sigset_t *signals)
{
	static const int handled[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };

	/* If SIGCHLD were ignored, the kernel would reap the program and discard its status. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(signals);
	array_for_all(number, handled)
		sigaddset(signals, *number);
}

/* A signal from the terminal has reached the child already, so it is not passed on. */
void program_pass_signal(pid_t child, const siginfo_t *info)
{
	if (info->si_signo != SIGCHLD && info->si_code != SI_KERNEL)
		kill(child, info->si_signo);
}

/* This reaps every child that has ended. Return: @child's status as a shell gives it, or -1. */
int program_reap(pid_t child)
{
	int status, result = -1;
	pid_t ended;

	while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
		if (ended == child)
			result = shell_status(status);
	return result;
}

/* If the program cannot start, this exits with the status that a shell would give. */
pid_t program_start(char **argv, const sigset_t *childs_mask)
{
	pid_t child;

	/* The program's daemons stay our descendants, so a rule's "tree" still selects them. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	child = spawn_process(argv, &(struct spawn_setup){ .mask = childs_mask });
	if (child < 0) {
		int err = errno;

		warning("cannot run '%s': %s", argv[0], strerror(err));
		exit(err == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE);
	}
	return child;
}

/* Return: the program's status as a shell would give it. */
int program_run(char **argv, void (*tick)(void *context), void *context)
{
	const struct timespec interval = timespec_of(TICK_INTERVAL);
	sigset_t signals, original;
	int status = -1;
	siginfo_t info;
	pid_t child;

	program_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, &original);

	child = program_start(argv, &original);
	while (status < 0) {
		if (sigtimedwait(&signals, &info, &interval) < 0) {
			tick(context);
		} else {
			program_pass_signal(child, &info);
			status = program_reap(child);
		}
	}
	sigprocmask(SIG_SETMASK, &original, NULL);
	return status;
}
