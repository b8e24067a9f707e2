// SPDX-License-Identifier: GPL-2.0
/* Running the user's program, and outliving the signals that are meant for it. */
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "program.h"

#define STATUS_CANNOT_EXECUTE 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

int shell_status(int wait_status)
{
	return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) :
					STATUS_SIGNALLED + WTERMSIG(wait_status);
}

static int wait_for(pid_t child, const sigset_t *signals)
{
	for (;;) {
		siginfo_t info;
		pid_t ended;
		int status;

		if (sigwaitinfo(signals, &info) < 0)
			continue;
		/* The terminal's own signals have reached the child already. */
		if (info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
			kill(child, info.si_signo);
		while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
			if (ended == child)
				return shell_status(status);
	}
}

/* Return: its status as a shell would give it. Exits as a shell would if it cannot start. */
int program_run(char **argv)
{
	static const int handled[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t signals, original;
	posix_spawnattr_t attr;
	int err, status;
	pid_t child;
	size_t i;

	/* Its daemons stay our descendants, and so within a rule's "tree". */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	for (i = 0; i < ARRAY_SIZE(handled); i++)
		sigaddset(&signals, handled[i]);
	sigprocmask(SIG_BLOCK, &signals, &original);

	posix_spawnattr_init(&attr);
	posix_spawnattr_setsigmask(&attr, &original);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSIGMASK);
	err = posix_spawnp(&child, argv[0], NULL, &attr, argv, environ);
	posix_spawnattr_destroy(&attr);
	if (err) {
		warning("cannot run '%s': %s", argv[0], strerror(err));
		exit(err == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE);
	}
	status = wait_for(child, &signals);
	sigprocmask(SIG_SETMASK, &original, NULL);
	return status;
}
