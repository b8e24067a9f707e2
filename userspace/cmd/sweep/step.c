// SPDX-License-Identifier: GPL-2.0
/* This file runs one step of a trial in its own process group, and handles interrupts. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/spawn.h"
#include "sweep.h"

/* timeout(1), sudo and a terminal that hangs up may each send one signal twice. */
#define REPEAT_NS NSEC_PER_SEC
#define TICK_NS (2ULL * NSEC_PER_SEC)
#define HELPER_TIMEOUT_NS (600 * NSEC_PER_SEC)

volatile sig_atomic_t sweep_signal;
static volatile sig_atomic_t group_to_interrupt;

/* This function is async-signal-safe. */
void die_by_signal(int number)
{
	failslab_restore();
	signal(number, SIG_DFL);
	raise(number);
}

/*
 * The terminal does not signal the step's process group, so this handler kills it. A second signal
 * ends the sweep at once, without its cleanup.
 */
static void on_signal(int number)
{
	static u64 first;
	int saved_errno = errno;

	if (!sweep_signal) {
		sweep_signal = number;
		first = monotonic_ns();
	} else if (number != SIGPIPE && monotonic_ns() - first > REPEAT_NS) {
		die_by_signal(number);
	}
	if (group_to_interrupt)
		kill(-group_to_interrupt, SIGKILL);
	errno = saved_errno;
}

void steps_begin(void)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART }, saved;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	/* If SIGCHLD were ignored, the kernel would reap the steps and discard their statuses. */
	signal(SIGCHLD, SIG_DFL);
	sigfillset(&action.sa_mask);
	array_for_all(number, signals)
		if (!sigaction(*number, NULL, &saved) && saved.sa_handler != SIG_IGN)
			sigaction(*number, &action, NULL);
}

/*
 * This makes the kernel kill @group if this process dies, even by SIGKILL, so that a step cannot
 * keep running beside the resumed sweep. A @group of 0 cancels that. When one end of a pipe is
 * closed, the owner of the other end gets its O_ASYNC signal. This process holds both ends, and
 * either may be closed first.
 */
static void kill_group_on_exit(pid_t group)
{
	static int ends[2] = { -1, -1 };
	size_t i;

	if (ends[0] < 0 && pipe2(ends, O_CLOEXEC))
		die(STATUS_REFUSED, "cannot make a pipe: %s", strerror(errno));
	for (i = 0; i < ARRAY_SIZE(ends); i++) {
		fcntl(ends[i], F_SETSIG, SIGKILL);
		fcntl(ends[i], F_SETOWN, -group);
		fcntl(ends[i], F_SETFL, O_ASYNC);
	}
}

/* This process is a subreaper, so it reaps the whole group. Return: false if a process survives. */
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

/* Return: false if @child runs for longer than @timeout, or if the step is interrupted. */
static bool wait_for_exit(pid_t child, u64 timeout)
{
	struct pollfd ended = { .fd = (int)syscall(SYS_pidfd_open, child, 0), .events = POLLIN };
	u64 deadline = monotonic_ns() + timeout;
	int ready;

	if (ended.fd < 0)
		die(STATUS_REFUSED, "cannot wait for a process: %s", strerror(errno));
	do {
		u64 now = monotonic_ns();
		struct timespec left = timespec_of(min(deadline - min(deadline, now), TICK_NS));

		lab_heartbeat();
		ready = ppoll(&ended, 1, &left, NULL);
	} while (ready <= 0 && monotonic_ns() < deadline && !(sweep_signal && group_to_interrupt));
	close(ended.fd);
	return ready > 0 && !(sweep_signal && group_to_interrupt);
}

static int wait_for_step(pid_t child, u64 timeout, bool interruptible, json_object **stacks)
{
	int status;

	kill_group_on_exit(child);
	group_to_interrupt = interruptible ? child : 0;
	if (wait_for_exit(child, timeout)) {
		waitpid(child, &status, 0);
		status = shell_status(status);
	} else {
		if (stacks)
			*stacks = stacks_of_waiting_tasks(child);
		status = kill_group(child) ? STEP_KILLED : STEP_STUCK;
	}
	group_to_interrupt = 0;
	kill_group_on_exit(0);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	return status;
}

/* The result lasts until the program ends. */
char *const *step_argv(const char *program, const char *first, const char *second)
{
	const char **argv = checked(calloc(4, sizeof(*argv)));

	argv[0] = program;
	argv[1] = first;
	argv[2] = second;
	return (char *const *)argv;
}

static pid_t start_step(char *const *argv, int output)
{
	return spawn_process(argv, &(struct spawn_setup){ .output = output, .own_group = true });
}

/*
 * Return: the exit status as a shell reports it, or STEP_KILLED or STEP_STUCK. With those two,
 * @stacks gets an array of lines, which the caller puts.
 */
int step_run(char *const *argv, int output, u64 timeout, bool interruptible, json_object **stacks)
{
	pid_t child;

	if (sweep_signal && interruptible) {
		*stacks = checked(json_object_new_array());
		return STEP_KILLED;
	}
	child = start_step(argv, output);
	if (child < 0)
		die(STATUS_USAGE, "cannot run '%s': %s", argv[0], strerror(errno));
	return wait_for_step(child, timeout, interruptible, stacks);
}

int step_output_file(void)
{
	int fd = memfd_create("output", MFD_CLOEXEC);

	if (fd < 0)
		die(STATUS_REFUSED, "cannot create a file for the command's output: %s",
		    strerror(errno));
	return fd;
}

/* @output gets what the program printed, which the caller frees. Return: 0 on success. */
int step_capture(char *const *argv, char **output)
{
	int fd = step_output_file(), status = -1;
	pid_t child = start_step(argv, fd);

	if (child < 0)
		dprintf(fd, "cannot run '%s': %s\n", argv[0], strerror(errno));
	else
		status = wait_for_step(child, HELPER_TIMEOUT_NS, false, NULL);
	*output = read_text(temp_format("/proc/self/fd/%d", fd), 0);
	close(fd);
	return status;
}
