// SPDX-License-Identifier: GPL-2.0
/*
 * Each trial runs in a worker process, which starts the probes and holds the rule's lease. So a
 * rule that is refused ends only its own trial. The worker is killed when we end, and the probes
 * and the rule end with the worker.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/backend.h"
#include "check.h"
#include "shm/shm.h"

/* Between two checkpoints, a probe may take this much longer than its own wait for completions. */
#define SLACK_NS (20 * NSEC_PER_SEC)
#define PHASES 4
/* bnxt_re's firmware updates its counters once a second. */
#define FIGURE_WAIT_NS (3 * NSEC_PER_SEC)
#define FIGURE_INTERVAL_US 20000
#define NEVER " start 1h"

/* With this timeout of one second, a busy machine causes no retransmission. */
const struct probe_plan default_plan = { .timeout = 18, .retry_cnt = 6, .rnr_retry = 7 };

struct worker {
	const struct trial *trial;
	const struct setting *setting;
	struct outcome *outcome;
	struct probe near;
	struct probe far;
	struct lease *lease;
};

/* Return: whether the module sees the link's packets. */
static bool read_wire_retransmits(const struct link *link, u64 *value)
{
	struct totals_list totals = totals_fetch();
	bool known = false;

	array_for_each(each, totals.links, totals.count) {
		if (!strcmp(each->counts.link, link->name))
			known = qp_retransmits(&each->counts, value);
		free(each->counts.link);
	}
	free(totals.links);
	return known;
}

/* Return: whether the link's driver has the figure. It covers the whole port. */
static bool read_driver_figure(enum figure figure, const struct link *link, u64 *value)
{
	static const enum driver_counter counters[] = {
		[FIGURE_OUT_OF_BUFFER] = DRIVER_OUT_OF_BUFFER,
		[FIGURE_RETRIES_EXCEEDED] = DRIVER_RETRIES_EXCEEDED,
		[FIGURE_RNR_RETRIES_EXCEEDED] = DRIVER_RNR_RETRIES_EXCEEDED,
	};
	const struct qp_record *port;
	struct qp_list ports = {};
	bool known = false;

	if (figure != FIGURE_NONE)
		driver_list_ports(&ports);
	port = qps_port(&ports, link->name);
	if (port && figure == FIGURE_RETRANSMITS) {
		known = qp_retransmits(port, value);
	} else if (port && figure == FIGURE_DUPLICATES) {
		known = port->measured[RDMAFAULT_C_DUPLICATES];
		*value = port->counters.value[RDMAFAULT_C_DUPLICATES];
	} else if (port) {
		known = port->driver.measured[counters[figure]];
		*value = port->driver.value[counters[figure]];
	}
	qps_free(&ports);
	return known;
}

/* Under a profile, the module retransmits in rxe's place, and rxe counts none of that. */
static bool read_figure(const struct worker *worker, u64 *value)
{
	const struct link *link = worker->setting->near.link;
	enum figure figure = worker->trial->figure;

	if (figure != FIGURE_RETRANSMITS || !worker->outcome->nic)
		return read_driver_figure(figure, link, value);
	return module_is_writable() &&
	       (read_wire_retransmits(link, value) || read_driver_figure(figure, link, value));
}

static u64 await_rise(const struct worker *worker, u64 before)
{
	u64 deadline = monotonic_ns() + FIGURE_WAIT_NS, now = before;

	while (read_figure(worker, &now) && now == before && monotonic_ns() < deadline)
		usleep(FIGURE_INTERVAL_US);
	/* A counter that went down has wrapped. */
	return now >= before ? now - before : now;
}

/* The far end starts before the lease sets the environment, so it never has the library's rule. */
static bool start_probes(struct worker *worker)
{
	const struct setting *setting = worker->setting;
	int ends[2];

	if (setting->peer) {
		ends[0] = peer_connect(setting->peer, &setting->near, &worker->outcome->refusal);
		if (ends[0] < 0)
			return false;
	} else {
		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
			die(STATUS_REFUSED, "cannot create a socket: %s", strerror(errno));
		probe_start(&worker->far, ends[1]);
	}
	if (setting->plane == PLANE_LIBRARY) {
		char *dormant = rule_with_target("at verbs delay 1ms" NEVER);

		/* A first rule makes the lease load the library into the probe. */
		worker->lease = lease_open(LEASE_COMMAND);
		lease_use_only_library(worker->lease);
		lease_add_quietly(worker->lease, &dormant, 1);
		free(dormant);
	} else if (worker->trial->rule) {
		worker->lease = lease_open(LEASE_ALONE);
	}
	probe_start(&worker->near, ends[0]);
	return true;
}

/* rxe may loop the packets back although the two ends are on different devices. */
static bool wire_is_visible(const struct worker *worker)
{
	char *filter = format_string("pid %d", worker->near.pid);
	struct qp_list list = qps_fetch(filter);
	char *no_wire = worker->outcome->no_wire;

	for_each_qp(qp, &list)
		if (qp->no_wire && !qp->closed)
			snprintf(no_wire, sizeof(worker->outcome->no_wire), "%s", qp->no_wire);
	qps_free(&list);
	free(filter);
	return !*no_wire;
}

/* The probe is our child and has not been reaped, so its PID cannot be another process's. */
static void arm(const struct worker *worker)
{
	enum plane plane = worker->setting->plane;
	char *rule = format_string("%s at %s %s%s",
				   plane == PLANE_LIBRARY ? own_tree_selector() :
							    temp_format("pid %d", worker->near.pid),
				   plane == PLANE_WIRE ? "wire" : "verbs", worker->trial->rule,
				   worker->setting->without_faults ? NEVER : "");

	lease_add(worker->lease, &rule, 1);
	free(rule);
}

/* This releases what the rule holds while the QP still exists, so no other QP can get it. */
static void disarm(struct worker *worker)
{
	struct rule_list rules = lease_fetch(worker->lease);

	array_for_each(rule, rules.rules, rules.count)
		worker->outcome->fired += rule->fired;
	rules_free(&rules);
	lease_close(worker->lease);
}

/* Return: whether the near end has reached its next checkpoint. */
static bool await_near(const struct worker *worker)
{
	enum probe_state state = probe_await(&worker->near, worker->setting->wait_ns + SLACK_NS);

	worker->outcome->hung = state == PROBE_HUNG;
	return state == PROBE_AT_CHECKPOINT;
}

static void follow_probe(struct worker *worker)
{
	struct outcome *outcome = worker->outcome;
	u64 before = 0;

	if (!await_near(worker))
		return;
	if (worker->setting->plane == PLANE_WIRE && worker->trial->is_control &&
	    !wire_is_visible(worker))
		return;
	outcome->figure_known = read_figure(worker, &before);
	if (worker->trial->rule)
		arm(worker);
	probe_resume(&worker->near);
	if (!await_near(worker))
		return;
	if (worker->lease)
		disarm(worker);
	if (outcome->figure_known)
		outcome->figure_rise = await_rise(worker, before);
	probe_resume(&worker->near);
	await_near(worker);
}

static noreturn void work(struct worker *worker, pid_t parent, int output)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(1);
	dup2(output, STDERR_FILENO);
	/* The parent's netlink socket must not get our answers. */
	module_disconnect();
	if (start_probes(worker))
		follow_probe(worker);
	worker->outcome->far_signal = probe_end(&worker->far);
	worker->outcome->near_signal = probe_end(&worker->near);
	worker->outcome->complete = true;
	_exit(0);
}

static void run_worker(struct worker *worker, int output)
{
	struct timespec limit = timespec_of(PHASES * (worker->setting->wait_ns + SLACK_NS));
	pid_t parent = getpid(), child = -1;
	int alive[2];

	fflush(NULL);
	if (!pipe2(alive, O_CLOEXEC))
		child = fork();
	if (child < 0)
		die(STATUS_REFUSED, "cannot start a trial: %s", strerror(errno));
	if (!child)
		work(worker, parent, output);
	close(alive[1]);
	if (ppoll(&(struct pollfd){ alive[0], POLLIN }, 1, &limit, NULL) > 0)
		waitpid(child, NULL, 0);
	else
		kill(child, SIGKILL);
	close(alive[0]);
}

static struct probe_plan complete_plan(const struct trial *trial, u64 wait_ns)
{
	struct probe_plan plan = trial->plan;

	plan.timeout = plan.timeout ?: default_plan.timeout;
	plan.retry_cnt = plan.retry_cnt ?: default_plan.retry_cnt;
	plan.rnr_retry = plan.rnr_retry ?: default_plan.rnr_retry;
	plan.wait_ns = wait_ns;
	return plan;
}

void trial_execute(const struct trial *trial, const struct setting *setting,
		   struct outcome *outcome)
{
	struct worker worker = { trial, setting };
	int output = memfd_create("output", MFD_CLOEXEC);

	worker.outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE,
			      /* cppcheck-suppress invalidFunctionArg */
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (output < 0 || worker.outcome == MAP_FAILED)
		die(STATUS_REFUSED, "cannot start a trial: %s", strerror(errno));
	worker.outcome->plan = complete_plan(trial, setting->wait_ns);
	/* rxe loops a connection inside one device back, with its own timers. */
	if (setting->peer || strcmp(setting->near.link->device, setting->far.link->device) != 0)
		worker.outcome->nic = link_profile(setting->near.link->device);
	probe_prepare(&worker.near, &setting->near, &worker.outcome->plan);
	probe_prepare(&worker.far, &setting->far, NULL);
	run_worker(&worker, output);

	*outcome = *worker.outcome;
	outcome->near = worker.near.job->result;
	outcome->far = worker.far.job->result;
	if (pread(output, outcome->output, sizeof(outcome->output) - 1, 0) < 0)
		*outcome->output = '\0';
	probe_free(&worker.near);
	probe_free(&worker.far);
	munmap(worker.outcome, sizeof(*outcome));
	close(output);
}
