// SPDX-License-Identifier: GPL-2.0
/* The probe's start and end, and its sockets. The kernel frees its resources when it exits. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "probe.h"

struct probe_job *job;
struct end end;

static int other_end, controller;

void enter(const char *call)
{
	snprintf(job->result.call, sizeof(job->result.call), "%s", call);
	errno = 0;
}

void give_up(int error)
{
	job->result.error = error ?: EIO;
	_exit(1);
}

void send_to_other(const void *data, size_t size)
{
	enter("");
	if (send(other_end, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		give_up(errno);
}

/* The near end may hang up at any time, and the far end has then done its work. */
void receive_from_other(void *data, size_t size)
{
	enter("");
	if (recv(other_end, data, size, MSG_WAITALL) == (ssize_t)size)
		return;
	if (job->is_far)
		_exit(0);
	give_up(errno ?: ECONNRESET);
}

void checkpoint(void)
{
	char byte = 0;

	if (write(controller, &byte, 1) != 1 || read(controller, &byte, 1) != 1)
		_exit(1);
}

int main(int argc, char **argv)
{
	if (argc != 4) {
		fputs("rdmafault-probe is a part of 'rdmafault check', which starts it.\n", stderr);
		return 1;
	}
	job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED,
		   (int)strtol(argv[1], NULL, 10), 0);
	other_end = (int)strtol(argv[2], NULL, 10);
	controller = (int)strtol(argv[3], NULL, 10);
	/* The parent may have died before we asked for the signal. */
	if (job == MAP_FAILED || prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != job->parent)
		return 1;
	/* A provider's crash is reported as a result, and must not leave a core file. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){});
	open_end();
	if (job->is_far)
		run_far();
	else
		run_near();
	return 0;
}
