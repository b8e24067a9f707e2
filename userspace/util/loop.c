// SPDX-License-Identifier: GPL-2.0
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "loop.h"

static sigset_t original_mask;
static int stop_signals = -1;

/* Blocks the signals that ask us to stop. From now on, only loop_wait() reports them. */
void loop_begin(void)
{
	struct sigaction hangup;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	/* A blocked signal is delivered to the signalfd even if nohup ignores it. */
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, &original_mask);
	stop_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (stop_signals < 0)
		die(STATUS_REFUSED, "cannot wait for signals: %s", strerror(errno));
}

/* Call this before a last step that may take long, so that another signal ends it at once. */
void loop_end(void)
{
	struct signalfd_siginfo info;

	while (read(stop_signals, &info, sizeof(info)) > 0)
		;
	close(stop_signals);
	sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

/* Return: the next deadline. It does not drift, but intervals lost to a stall are skipped. */
u64 loop_next(u64 deadline, u64 interval)
{
	u64 now = monotonic_ns();

	return deadline + interval > now + interval / 2 ? deadline + interval : now + interval;
}

/* @fd may be -1. A signal and the deadline take priority, so endless input cannot hide them. */
enum wake loop_wait(int fd, u64 deadline)
{
	struct pollfd fds[] = { { stop_signals, POLLIN }, { fd, POLLIN } };
	u64 now = monotonic_ns(), left = deadline - min(deadline, now);
	struct timespec timeout = timespec_of(left);
	int ready = ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);

	if (fds[0].revents || fds[1].revents & (POLLHUP | POLLNVAL))
		return WAKE_STOP;
	return ready && left ? WAKE_INPUT : WAKE_DEADLINE;
}
