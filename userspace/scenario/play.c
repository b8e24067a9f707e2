// SPDX-License-Identifier: GPL-2.0
/* The passing of a scenario's time: its start, its removals, its command and its end. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "boards.h"
#include "control.h"
#include "program.h"
#include "run.h"

#define SAMPLE_INTERVAL (50ULL * NSEC_PER_MSEC)
/* A host that misses --start-at by more would run out of step with the others. */
#define LATENESS_MAX (5 * NSEC_PER_SEC)
/* The rules are armed this long before --start-at, so that the kernel keeps the instant. */
#define ARMING_LEAD (500ULL * NSEC_PER_MSEC)
/* For an interrupted run's command to end. */
#define GRACE (5ULL * NSEC_PER_SEC)

struct player {
	struct scenario_run *run;
	sigset_t signals;
	u64 origin;		/* the scenario's start, by the monotonic clock */
	pid_t child;		/* 0 if there is none, or no longer */
	bool armed;
	bool sampling;
	u64 recovery_allowed;
};

static u64 elapsed(const struct player *player)
{
	u64 now = monotonic_ns();

	return now - min(now, player->origin);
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

static void begin(struct player *player)
{
	struct scenario_run *run = player->run;
	u64 lead = 0, now;

	if (run->start_at) {
		arming_rehearse(run);
		wait_for_clock(player, run->start_at - ARMING_LEAD);
	}
	/* Without the module, a command's QPs are listed only once its lease has rules. */
	if (!run->command || module_is_ours() || !module_is_wanted())
		run->before = qps_fetch(NULL);
	now = realtime_ns();
	if (run->signal) {
		run->disarmed = true;
		run->started = now;
		return;
	}
	if (run->start_at && now > run->start_at + LATENESS_MAX)
		die(STATUS_REFUSED, "--start-at: the time passed before the rules could be armed");
	if (run->start_at > now)
		lead = (run->start_at - now) / NSEC_PER_USEC * NSEC_PER_USEC;
	arming_begin(run, lead);
	player->armed = true;
	/* No earlier than the kernel's own start, so that no command outruns its rules. */
	player->origin = monotonic_ns() + lead;
	run->started = realtime_ns() + lead;
	if (player->sampling)
		arming_keep_counting(run);
	while (!run->signal && (now = monotonic_ns()) < player->origin)
		rest(player, player->origin - now);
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
	bool command_ended = run->command && !player->child;
	u64 next = now + NSEC_PER_SEC;

	if (run->signal || command_ended || now >= run->scenario->duration)
		disarm(player, now);
	else
		next = remove_ended_rules(player, now);
	if (run->signal)
		return player->child && now < run->interrupted + GRACE ? next : 0;
	if (!player->sampling)
		return player->armed || player->child ? next : 0;

	recovery_sample(run, now);
	if (command_ended && !run->status)
		recovery_declare(run, now);
	if (player->armed || player->child ||
	    (run->recovery.open_wounds && now <= run->faults_ended + player->recovery_allowed))
		return min(next, now + SAMPLE_INTERVAL);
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
	struct player player = { .run = run, .origin = U64_MAX };
	sigset_t original;
	u64 next;

	player.recovery_allowed = recovery_allowed(run->scenario, &player.sampling);
	program_signals(&player.signals);
	spare_ignored(&player.signals);
	sigprocmask(SIG_BLOCK, &player.signals, &original);

	begin(&player);
	if (run->command && !run->signal)
		player.child = program_start(run->command, &original);
	while ((next = step(&player, elapsed(&player)))) {
		u64 now = elapsed(&player);

		rest(&player, next - min(next, now));
	}
	run->ended = elapsed(&player);
	arming_stop_counting(run);
}
