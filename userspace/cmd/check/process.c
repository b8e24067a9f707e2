// SPDX-License-Identifier: GPL-2.0
/* Starting a probe, following it through its checkpoints, and ending it. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "util/spawn.h"

#define PROBE "rdmafault-probe"
/* A probe that is stuck inside a driver may never die, and is then left behind. */
#define DEATH_WAIT_NS (5 * NSEC_PER_SEC)

static char *probe_path;

void probe_check_installed(void)
{
	probe_path = path_beside_program(PROBE);
	if (access(probe_path, X_OK))
		die(STATUS_REFUSED, "cannot find %s; 'make tools' builds it", probe_path);
}

/* The far end has no @plan of its own, and is given NULL. */
void probe_prepare(struct probe *probe, const struct place *place, const struct probe_plan *plan)
{
	*probe = (struct probe){ MAP_FAILED, memfd_create(PROBE, MFD_CLOEXEC), .control = -1 };
	if (probe->job_fd >= 0 && !ftruncate(probe->job_fd, sizeof(*probe->job)))
		probe->job = mmap(NULL, sizeof(*probe->job), PROT_READ | PROT_WRITE, MAP_SHARED,
				  probe->job_fd, 0);
	if (probe->job == MAP_FAILED)
		die(STATUS_REFUSED, "cannot share memory with a probe: %s", strerror(errno));
	*probe->job = (struct probe_job){
		.is_far = !plan,
		.plan = *(plan ?: &default_plan),
		.port = {
			.port = place->link->port,
			.iwarp = place->link->transport == RDMAFAULT_TRANSPORT_IWARP,
			.gid_index = place->gid->index,
			.gid = place->gid->addr,
		},
	};
	snprintf(probe->job->port.device, PROBE_NAME_MAX, "%s", place->link->device);
}

/* The probe is killed when this process ends. This closes our copy of @other_end. */
void probe_start(struct probe *probe, int other_end)
{
	char *argv[5] = { probe_path };
	int control[2], inherited[3];
	size_t i;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control))
		die(STATUS_REFUSED, "cannot create a socket: %s", strerror(errno));
	inherited[0] = dup(probe->job_fd);
	inherited[1] = dup(other_end);
	inherited[2] = dup(control[1]);
	for (i = 0; i < ARRAY_SIZE(inherited); i++)
		argv[i + 1] = (char *)temp_format("%d", inherited[i]);
	probe->job->parent = getpid();
	probe->pid = spawn_process(argv, &(struct spawn_setup){ .output = STDERR_FILENO });
	if (probe->pid < 0)
		die(STATUS_REFUSED, "cannot run %s: %s", probe_path, strerror(errno));
	array_for_all(fd, inherited)
		close(*fd);
	close(other_end);
	close(control[1]);
	probe->control = control[0];
}

enum probe_state probe_await(const struct probe *probe, u64 ns)
{
	struct timespec limit = timespec_of(ns);
	char byte;

	if (ppoll(&(struct pollfd){ probe->control, POLLIN }, 1, &limit, NULL) <= 0)
		return PROBE_HUNG;
	return read(probe->control, &byte, 1) == 1 ? PROBE_AT_CHECKPOINT : PROBE_ENDED;
}

/* If the probe has died, probe_await() says so next. */
void probe_resume(const struct probe *probe)
{
	send(probe->control, "", 1, MSG_NOSIGNAL);
}

/* This kills the probe if it still runs. Return: the signal that had crashed it, or 0. */
int probe_end(struct probe *probe)
{
	u64 deadline = monotonic_ns() + DEATH_WAIT_NS;
	int status = 0;

	if (probe->pid <= 0)
		return 0;
	kill(probe->pid, SIGKILL);
	while (!waitpid(probe->pid, &status, WNOHANG) && monotonic_ns() < deadline)
		usleep(1000);
	close(probe->control);
	probe->pid = 0;
	return WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL ? WTERMSIG(status) : 0;
}

void probe_free(struct probe *probe)
{
	munmap(probe->job, sizeof(*probe->job));
	close(probe->job_fd);
}
