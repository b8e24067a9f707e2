// SPDX-License-Identifier: GPL-2.0
/* The passing of a scenario's time: its start, its removals, its command and its end. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/library.h"
#include "backend/control.h"
#include "util/spawn.h"
#include "run.h"

/* The least rest between samples: waiting for traffic; timing the traffic; only counting it. */
#define INTERVAL_WAITING (5ULL * NSEC_PER_MSEC)
#define INTERVAL_TIMING (100ULL * NSEC_PER_MSEC)
#define INTERVAL_COUNTING (500ULL * NSEC_PER_MSEC)
/* A host that misses --start-at by more would run out of step with the others. */
#define LATENESS_MAX (5 * NSEC_PER_SEC)
/* The rules are armed this long before --start-at, so that the kernel keeps the instant. */
#define ARM_AHEAD (500ULL * NSEC_PER_MSEC)
/* For an interrupted run's command to end. */
#define GRACE (5ULL * NSEC_PER_SEC)

struct runner {
	struct scenario_run *run;
	sigset_t signals;
	pid_t child;		/* 0 if there is none, or no longer */
	bool armed;
	u64 next_sample;	/* these two by the monotonic clock */
	u64 grace_ends;
};

static u64 elapsed(const struct runner *runner)
{
	u64 now = monotonic_ns();

	return now - min(now, runner->run->origin);
}

static void reap(struct runner *runner)
{
	pid_t ended;
	int status;

	while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
		if (ended != runner->child)
			continue;
		runner->run->status = shell_status(status);
		runner->run->command_ended = elapsed(runner);
		runner->child = 0;
	}
}

/* Returns early for any signal. */
static void sleep_for(struct runner *runner, u64 ns)
{
	struct timespec timeout = timespec_of(ns);
	struct scenario_run *run = runner->run;
	siginfo_t info;

	if (sigtimedwait(&runner->signals, &info, &timeout) < 0)
		return;
	if (info.si_signo == SIGCHLD) {
		reap(runner);
		return;
	}
	if (!run->signal) {
		run->signal = info.si_signo;
		run->interrupted = elapsed(runner);
		runner->grace_ends = monotonic_ns() + GRACE;
	}
	if (runner->child)
		program_pass_signal(runner->child, &info);
}

/* A second at a time, in case the clock is set meanwhile. */
static void wait_for_clock(struct runner *runner, u64 realtime)
{
	u64 now;

	while (!runner->run->signal && (now = realtime_ns()) < realtime)
		sleep_for(runner, min(realtime - now, NSEC_PER_SEC));
}

static void start_timeline(struct runner *runner, u64 lead)
{
	struct scenario_run *run = runner->run;

	run_rules_arm(run, lead);
	/* No earlier than the kernel's own start, so that no command outruns its rules. */
	run->origin = monotonic_ns() + lead;
	run->started = realtime_ns() + lead;
}

/* Return: whether the run has begun. */
static bool begin(struct runner *runner)
{
	struct scenario_run *run = runner->run;
	bool on_traffic = run->scenario->starts_on_traffic;
	/* Without the module, a command's QPs can be listed only once its lease has rules. */
	bool can_list = !run->command || module_is_ours() || !module_is_wanted();
	u64 lead = 0, now;

	if (run->start_at || on_traffic)
		run_rules_validate(run);
	if (run->start_at)
		wait_for_clock(runner, run->start_at - (on_traffic ? 0 : ARM_AHEAD));
	if (can_list)
		stats_open(&run->stats);
	now = realtime_ns();
	run->started = now;
	if (run->signal) {
		run->disarmed = true;
		return false;
	}
	if (run->start_at && now > run->start_at + LATENESS_MAX)
		die(STATUS_REFUSED, "--start-at: the time passed before the rules could be armed");
	if (run->start_at > now)
		lead = (run->start_at - now) / NSEC_PER_USEC * NSEC_PER_USEC;
	if (on_traffic)
		run_rules_arm_connect(run);
	else
		start_timeline(runner, lead);
	runner->armed = true;
	run_rules_add_copies(run);
	if (!can_list)
		stats_open(&run->stats);
	while (!on_traffic && !run->signal && (now = monotonic_ns()) < run->origin)
		sleep_for(runner, run->origin - now);
	return true;
}

/* A command ends the wait by ending. With none, the scenario's duration bounds it. */
static void wait_for_traffic(struct runner *runner)
{
	struct scenario_run *run = runner->run;
	u64 deadline = monotonic_ns() + run->scenario->duration;

	while (!run->signal && (run->command ? runner->child : monotonic_ns() < deadline)) {
		stats_sample(run);
		if (run->stats.any_request) {
			start_timeline(runner, 0);
			return;
		}
		sleep_for(runner, max(INTERVAL_WAITING, monotonic_ns() - run->stats.last.time));
	}
}

/* The control has no faults, and compares the same two stretches of time. */
static bool has_faulted(struct runner *runner)
{
	struct scenario_run *run = runner->run;
	size_t i;

	for (i = 0; run->no_faults && i < run->scenario->rule_count; i++)
		if (run->scenario->rules[i].rule.action != RF_ACT_SET &&
		    run->scenario->rules[i].begin <= elapsed(runner))
			return true;
	return run->throughput.faulted || run_rules_have_fired(run);
}

/* Listing many QPs takes long. It must leave the workload most of the time. */
static void sample(struct runner *runner)
{
	struct scenario_run *run = runner->run;
	const struct run_stats *stats = &run->stats;
	u64 now;

	stats_sample(run);
	/* The rules end on time even if we are late, and the workload then catches up. */
	if (runner->armed && elapsed(runner) < run->scenario->duration &&
	    scenario_expects(run->scenario, MEASURE_THROUGHPUT))
		throughput_add(&run->throughput,
			       (struct traffic_reading){ stats->last.time, stats->carried },
			       has_faulted(runner));
	now = monotonic_ns();
	runner->next_sample = now + max(scenario_is_timed(run->scenario) ? INTERVAL_TIMING :
					INTERVAL_COUNTING, 2 * (now - stats->last.time));
}

/* After the faults, a QP gets as long to recover, or to end its stall, as it is allowed. */
static bool measurement_is_pending(const struct scenario_run *run, u64 now)
{
	size_t i;

	for (i = 0; i < run->scenario->expectation_count; i++) {
		const struct expectation *expectation = &run->scenario->expectations[i];

		if (expectation->relations & ABOVE || now > run->faults_ended + expectation->value)
			continue;
		if ((expectation->measure == MEASURE_RECOVERY && run->recovery.unrecovered) ||
		    (expectation->measure == MEASURE_STALL &&
		     recovery_is_stalled(&run->recovery, faults_ended_at(run))))
			return true;
	}
	return false;
}

static void disarm(struct runner *runner, u64 now)
{
	if (!runner->armed)
		return;
	run_rules_disarm(runner->run);
	runner->run->faults_ended = min(now, runner->run->scenario->duration);
	runner->armed = false;
}

/* Return: when the next rule ends. */
static u64 remove_ended_rules(struct runner *runner, u64 now)
{
	struct scenario_run *run = runner->run;
	u64 next = run->scenario->duration;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		if (run->scenario->rules[i].end > now)
			next = min(next, run->scenario->rules[i].end);
		else if (run->rules[i].state == RULE_ARMED)
			run_rule_remove(run, i);
	}
	return next;
}

/* Return: when to look again; 0 if the run is over. */
static u64 step(struct runner *runner, u64 now)
{
	struct scenario_run *run = runner->run;
	bool over = run->signal || run->origin == U64_MAX || (run->command && !runner->child) ||
		    now >= run->scenario->duration;
	bool due = monotonic_ns() >= runner->next_sample;
	u64 next = now + NSEC_PER_SEC;

	/* A run that ends early gets a last reading of its throughput, with the faults in force. */
	if (over && runner->armed && now < run->scenario->duration &&
	    scenario_expects(run->scenario, MEASURE_THROUGHPUT))
		sample(runner);
	if (over)
		disarm(runner, now);
	else
		next = remove_ended_rules(runner, now);
	if (run->signal)
		return runner->child && monotonic_ns() < runner->grace_ends ? next : 0;
	if (run->origin == U64_MAX)
		return 0;
	if (due || (over && !runner->child))
		sample(runner);
	if (runner->armed || runner->child || measurement_is_pending(run, now))
		return min(next, runner->next_sample - min(runner->next_sample, run->origin)) ?: 1;
	return 0;
}

/* A blocked signal arrives even if nohup has it ignored. */
static void remove_ignored_signals(sigset_t *signals)
{
	struct sigaction inherited;
	int number;

	for (number = 1; number < NSIG; number++)
		if (!sigaction(number, NULL, &inherited) && inherited.sa_handler == SIG_IGN)
			sigdelset(signals, number);
}

/* The signals stay blocked, so that a second one cannot cost the report. */
void scenario_execute(struct scenario_run *run)
{
	struct runner runner = { .run = run };
	sigset_t original;
	u64 next;

	run->origin = U64_MAX;
	program_signals(&runner.signals);
	remove_ignored_signals(&runner.signals);
	sigprocmask(SIG_BLOCK, &runner.signals, &original);

	if (!begin(&runner))
		return;
	if (run->command && !run->signal)
		runner.child = program_start(run->command, &original);
	if (run->scenario->starts_on_traffic)
		wait_for_traffic(&runner);
	while ((next = step(&runner, elapsed(&runner)))) {
		u64 now = elapsed(&runner);

		sleep_for(&runner, next - min(next, now));
	}
	run->ended = elapsed(&runner);
	stats_close(run);
	run_rules_remove_copies(run);
}
