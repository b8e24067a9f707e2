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
#define REST_WAITING (5ULL * NSEC_PER_MSEC)
#define REST_TIMING (100ULL * NSEC_PER_MSEC)
#define REST_COUNTING (500ULL * NSEC_PER_MSEC)
/* A host that misses --start-at by more would run out of step with the others. */
#define LATENESS_MAX (5 * NSEC_PER_SEC)
/* The rules are armed this long before --start-at, so that the kernel keeps the instant. */
#define ARMING_LEAD (500ULL * NSEC_PER_MSEC)
/* For an interrupted run's command to end. */
#define GRACE (5ULL * NSEC_PER_SEC)

struct player {
	struct scenario_run *run;
	sigset_t signals;
	pid_t child;		/* 0 if there is none, or no longer */
	bool armed;
	u64 next_sample;	/* these two by the monotonic clock */
	u64 grace_ends;
};

static u64 elapsed(const struct player *player)
{
	u64 now = monotonic_ns();

	return now - min(now, player->run->origin);
}

static void reap(struct player *player)
{
	pid_t ended;
	int status;

	while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
		if (ended != player->child)
			continue;
		player->run->status = shell_status(status);
		player->run->command_ended = elapsed(player);
		player->child = 0;
	}
}

/* Returns early for any signal. */
static void rest(struct player *player, u64 ns)
{
	struct timespec timeout = timespec_of(ns);
	struct scenario_run *run = player->run;
	siginfo_t info;

	if (sigtimedwait(&player->signals, &info, &timeout) < 0)
		return;
	if (info.si_signo == SIGCHLD) {
		reap(player);
		return;
	}
	if (!run->signal) {
		run->signal = info.si_signo;
		run->interrupted = elapsed(player);
		player->grace_ends = monotonic_ns() + GRACE;
	}
	if (player->child)
		program_pass_signal(player->child, &info);
}

/* A second at a time, in case the clock is set meanwhile. */
static void wait_for_clock(struct player *player, u64 realtime)
{
	u64 now;

	while (!player->run->signal && (now = realtime_ns()) < realtime)
		rest(player, min(realtime - now, NSEC_PER_SEC));
}

static void start_timeline(struct player *player, u64 lead)
{
	struct scenario_run *run = player->run;

	arming_begin(run, lead);
	/* No earlier than the kernel's own start, so that no command outruns its rules. */
	run->origin = monotonic_ns() + lead;
	run->started = realtime_ns() + lead;
}

/* Return: whether the run has begun. */
static bool begin(struct player *player)
{
	struct scenario_run *run = player->run;
	bool on_traffic = run->scenario->starts_on_traffic;
	/* Without the module, a command's QPs can be listed only once its lease has rules. */
	bool can_list = !run->command || module_is_ours() || !module_is_wanted();
	u64 lead = 0, now;

	if (run->start_at || on_traffic)
		arming_rehearse(run);
	if (run->start_at)
		wait_for_clock(player, run->start_at - (on_traffic ? 0 : ARMING_LEAD));
	if (can_list)
		ledger_open(&run->ledger);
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
		arming_prepare(run);
	else
		start_timeline(player, lead);
	player->armed = true;
	arming_keep_counting(run);
	if (!can_list)
		ledger_open(&run->ledger);
	while (!on_traffic && !run->signal && (now = monotonic_ns()) < run->origin)
		rest(player, run->origin - now);
	return true;
}

/* A command ends the wait by ending. With none, the scenario's duration bounds it. */
static void wait_for_traffic(struct player *player)
{
	struct scenario_run *run = player->run;
	u64 deadline = monotonic_ns() + run->scenario->duration;

	while (!run->signal && (run->command ? player->child : monotonic_ns() < deadline)) {
		ledger_sample(run);
		if (run->ledger.any_request) {
			start_timeline(player, 0);
			return;
		}
		rest(player, max(REST_WAITING, monotonic_ns() - run->ledger.last.time));
	}
}

/* The control has no faults, and compares the same two stretches of time. */
static bool has_faulted(struct player *player)
{
	struct scenario_run *run = player->run;
	size_t i;

	for (i = 0; run->no_faults && i < run->scenario->rule_count; i++)
		if (run->scenario->rules[i].rule.action != RF_ACT_SET &&
		    run->scenario->rules[i].begin <= elapsed(player))
			return true;
	return run->throughput.faulted || arming_has_faulted(run);
}

/* Listing many QPs takes long. It must leave the workload most of the time. */
static void sample(struct player *player)
{
	struct scenario_run *run = player->run;
	const struct ledger *ledger = &run->ledger;
	u64 now;

	ledger_sample(run);
	/* The rules end on time even if we are late, and the workload then catches up. */
	if (player->armed && elapsed(player) < run->scenario->duration &&
	    scenario_expects(run->scenario, MEASURE_THROUGHPUT))
		throughput_add(&run->throughput,
			       (struct traffic_reading){ ledger->last.time, ledger->carried },
			       has_faulted(player));
	now = monotonic_ns();
	player->next_sample = now + max(scenario_is_timed(run->scenario) ? REST_TIMING :
					REST_COUNTING, 2 * (now - ledger->last.time));
}

/* After the faults, a QP gets as long to recover, or to end its stall, as it is allowed. */
static bool verdict_is_open(const struct scenario_run *run, u64 now)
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

static void disarm(struct player *player, u64 now)
{
	if (!player->armed)
		return;
	arming_end(player->run);
	player->run->faults_ended = min(now, player->run->scenario->duration);
	player->armed = false;
}

/* Return: when the next rule ends. */
static u64 remove_ended_rules(struct player *player, u64 now)
{
	struct scenario_run *run = player->run;
	u64 next = run->scenario->duration;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		if (run->scenario->rules[i].end > now)
			next = min(next, run->scenario->rules[i].end);
		else if (run->rules[i].fate == RULE_ARMED)
			arming_remove(run, i);
	}
	return next;
}

/* Return: when to look again; 0 if the run is over. */
static u64 step(struct player *player, u64 now)
{
	struct scenario_run *run = player->run;
	bool over = run->signal || run->origin == U64_MAX || (run->command && !player->child) ||
		    now >= run->scenario->duration;
	bool due = monotonic_ns() >= player->next_sample;
	u64 next = now + NSEC_PER_SEC;

	/* A run that ends early gets a last reading of its throughput, with the faults in force. */
	if (over && player->armed && now < run->scenario->duration &&
	    scenario_expects(run->scenario, MEASURE_THROUGHPUT))
		sample(player);
	if (over)
		disarm(player, now);
	else
		next = remove_ended_rules(player, now);
	if (run->signal)
		return player->child && monotonic_ns() < player->grace_ends ? next : 0;
	if (run->origin == U64_MAX)
		return 0;
	if (due || (over && !player->child))
		sample(player);
	if (player->armed || player->child || verdict_is_open(run, now))
		return min(next, player->next_sample - min(player->next_sample, run->origin)) ?: 1;
	return 0;
}

/* A blocked signal arrives even if nohup has it ignored. */
static void spare_ignored(sigset_t *signals)
{
	struct sigaction inherited;
	int number;

	for (number = 1; number < NSIG; number++)
		if (!sigaction(number, NULL, &inherited) && inherited.sa_handler == SIG_IGN)
			sigdelset(signals, number);
}

/* The signals stay blocked, so that a second one cannot cost the report. */
void scenario_play(struct scenario_run *run)
{
	struct player player = { .run = run };
	sigset_t original;
	u64 next;

	run->origin = U64_MAX;
	program_signals(&player.signals);
	spare_ignored(&player.signals);
	sigprocmask(SIG_BLOCK, &player.signals, &original);

	if (!begin(&player))
		return;
	if (run->command && !run->signal)
		player.child = program_start(run->command, &original);
	if (run->scenario->starts_on_traffic)
		wait_for_traffic(&player);
	while ((next = step(&player, elapsed(&player)))) {
		u64 now = elapsed(&player);

		rest(&player, next - min(next, now));
	}
	run->ended = elapsed(&player);
	ledger_close(run);
	arming_stop_counting(run);
}
