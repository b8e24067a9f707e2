// SPDX-License-Identifier: GPL-2.0
/* A run's main loop starts the timeline and the command, takes samples, and ends both. */
#include "util/spawn.h"
#include "run.h"

/*
 * These are the shortest pauses between samples: before traffic, with MEASURE_TIMED, and otherwise.
 */
#define INTERVAL_WAITING (5ULL * NSEC_PER_MSEC)
#define INTERVAL_TIMING (100ULL * NSEC_PER_MSEC)
#define INTERVAL_COUNTING (500ULL * NSEC_PER_MSEC)
/* A host that misses --start-at by more than this would be out of step with the others. */
#define LATENESS_MAX (5 * NSEC_PER_SEC)
/* The rules are armed this long before --start-at, so that the kernel starts them on time. */
#define ARM_AHEAD (500ULL * NSEC_PER_MSEC)
/* After a signal, the command gets this long to exit. */
#define GRACE (5ULL * NSEC_PER_SEC)

struct runner {
	struct scenario_run *run;
	sigset_t signals;
	pid_t child;		/* It is 0 unless the command is running. */
	bool armed;
	u64 sample_took;
	u64 next_sample;	/* These two times are on the monotonic clock. */
	u64 grace_ends;
};

static u64 elapsed(const struct runner *runner)
{
	u64 now = monotonic_ns();

	return now - min(now, runner->run->origin);
}

static void reap(struct runner *runner)
{
	int status = program_reap(runner->child);

	if (status < 0)
		return;
	runner->run->status = status;
	runner->run->command_ended = elapsed(runner);
	runner->child = 0;
}

/* This returns early if a signal arrives. */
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

/* This sleeps for at most a second at a time, in case the wall clock is changed. */
static void wait_for_clock(struct runner *runner, u64 realtime)
{
	u64 now;

	while (!runner->run->signal && (now = realtime_ns()) < realtime)
		sleep_for(runner, min(realtime - now, NSEC_PER_SEC));
}

static void start_timeline(struct runner *runner, u64 lead)
{
	struct scenario_run *run = runner->run;

	run->rules_expire = monotonic_ns() + lead + run->scenario->duration;
	run_rules_arm(run, lead);
	/* The clock is read after arming, so that the command never starts before its rules. */
	run->origin = monotonic_ns() + lead;
	run->started = realtime_ns() + lead;
}

/* Return: false if a signal arrived before the run could begin. */
static bool begin(struct runner *runner)
{
	struct scenario_run *run = runner->run;
	bool on_traffic = run->scenario->starts_on_traffic;
	/* Without the module, a command's QPs can be listed only once its lease has rules. */
	bool can_list = !run->command || backend_is_available();
	u64 lead = 0, now;

	if (run->start_at || on_traffic)
		run_rules_validate(run);
	if (run->start_at)
		wait_for_clock(runner, run->start_at - (on_traffic ? 0 : ARM_AHEAD));
	if (can_list)
		stats_open(run);
	now = realtime_ns();
	run->started = now;
	if (run->signal) {
		run->disarmed = true;
		return false;
	}
	if (run->start_at && now > run->start_at + LATENESS_MAX)
		die(STATUS_REFUSED, "--start-at: the start time passed before the rules could be armed; choose a later time");
	if (run->start_at > now)
		lead = (run->start_at - now) / NSEC_PER_USEC * NSEC_PER_USEC;
	if (on_traffic)
		run_rules_arm_connect(run);
	else
		start_timeline(runner, lead);
	runner->armed = true;
	run_rules_add_copies(run);
	if (!can_list)
		stats_open(run);
	while (!on_traffic && !run->signal && (now = monotonic_ns()) < run->origin)
		sleep_for(runner, run->origin - now);
	return true;
}

/* The wait ends when the command exits or, without a command, after the scenario's duration. */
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

/* With --no-faults, the first rule's start time stands in for the first fault. */
static bool has_faulted(struct runner *runner)
{
	struct scenario_run *run = runner->run;

	if (run->no_faults && earliest_fault(run->scenario) <= elapsed(runner))
		return true;
	return run->timings[0].throughput.faulted || run_rules_have_fired(run);
}

static void read_throughput(struct scenario_run *run, bool faulted)
{
	array_for_each(timing, run->timings, run->scenario->timing_count)
		throughput_add(&timing->throughput,
			       (struct traffic_reading){ run->stats.last.time, timing->carried },
			       faulted);
}

/* Listing many QPs is slow, so the pause grows to leave most of the CPU time to the workload. */
static void sample(struct runner *runner)
{
	struct scenario_run *run = runner->run;
	const struct run_stats *stats = &run->stats;
	u64 interval = run->scenario->measure_flags & MEASURE_TIMED ? INTERVAL_TIMING :
								      INTERVAL_COUNTING;
	bool reads_rate = runner->armed && run->scenario->measure_flags & MEASURE_RATE, faulted;
	u64 took, took_before = runner->sample_took;

	stats_sample(run);
	faulted = reads_rate && has_faulted(runner);
	took = monotonic_ns() - stats->last.time;
	runner->sample_took = took;
	/*
	 * A reading after the duration is skipped: it would include the workload's catching up. So
	 * is one in which the controller was held up, because it does not belong to its time.
	 */
	if (reads_rate && elapsed(runner) < run->scenario->duration &&
	    took < interval + 2 * took_before)
		read_throughput(run, faulted);
	/* One slow listing says nothing about the next. */
	runner->next_sample = monotonic_ns() + max(interval, 2 * min(took, took_before));
}

/* After the faults end, the run waits for a recovery or a stall for as long as its limit allows. */
static bool measurement_is_pending(const struct scenario_run *run, u64 now)
{
	for_each_expectation(expectation, run->scenario) {
		if (expectation->relations & ABOVE || now > run->faults_ended + expectation->value)
			continue;
		if (expectation->measure->is_pending &&
		    expectation->measure->is_pending(run, expectation))
			return true;
	}
	return false;
}

static void disarm(struct runner *runner, u64 now)
{
	if (!runner->armed)
		return;
	runner->run->rules_expire = 0;
	run_rules_disarm(runner->run);
	runner->run->faults_ended = min(now, runner->run->scenario->duration);
	runner->armed = false;
}

/* Return: the time at which the next rule ends. */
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

/* Return: the time of the next step, or 0 if the run is over. */
static u64 step(struct runner *runner, u64 now)
{
	struct scenario_run *run = runner->run;
	bool over = run->signal || run->origin == U64_MAX || (run->command && !runner->child) ||
		    now >= run->scenario->duration;
	bool due = monotonic_ns() >= runner->next_sample;
	bool reads_pfc = runner->armed && run->scenario->measure_flags & MEASURE_OF_NETDEVS;
	u64 next = now + NSEC_PER_SEC;

	/* A run that ends early takes a last throughput reading while the rules are armed. */
	if (over && runner->armed && now < run->scenario->duration &&
	    run->scenario->measure_flags & MEASURE_RATE)
		sample(runner);
	if (reads_pfc)
		pfc_sample(run);
	if (over)
		disarm(runner, now);
	else
		next = remove_ended_rules(runner, now);
	/* PFC is cheap to read, and "pfc.paused" needs a reading from just before the end. */
	if (reads_pfc)
		next = min(next, now + INTERVAL_TIMING);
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

/* A blocked signal is delivered to sigtimedwait() even if it is ignored, as under nohup. */
static void remove_ignored_signals(sigset_t *signals)
{
	struct sigaction inherited;
	int number;

	for (number = 1; number < NSIG; number++)
		if (!sigaction(number, NULL, &inherited) && inherited.sa_handler == SIG_IGN)
			sigdelset(signals, number);
}

/* The signals stay blocked on return, so that a second signal cannot prevent the report. */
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
